//! Kernels that a library lacks until they are asked for, or for good.

use gpu_core::{ErrorKind, LaunchConfig, Library, Source};

fn library(text: &str) -> Option<Library> {
    gpu_testkit::compile(&gpu_testkit::device(), &Source::new(text))
}

fn run(library: &Library, name: &str) -> gpu_core::Result<i32> {
    let stream = library.device().stream()?;
    let mut out = stream.upload(&[0])?;
    // SAFETY: one thread writes one element.
    unsafe { stream.launch(&library.kernel(name)?, LaunchConfig::new(1, 1), (&mut out,))? };
    Ok(stream.download(&out)?[0])
}

fn refused(library: &Library, name: &str, kind: ErrorKind, words: &str) {
    let error = library.kernel(name).unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{error:?}"
    );
}

#[test]
fn an_instance_is_compiled_when_it_is_asked_for() {
    let text = "#define TWO 2
        static const __device__ int table[] = {10, 20, 30};
        __device__ int unrelated;
        __global__ void plain(int* out) { *out = ++unrelated; }
        namespace ns {
        template <class T, int N> __global__ void k(int* out) {
            static_assert(N < 3, \"too far\");
            static __device__ int launches;
            *out = table[N] + sizeof(T) + 100 * launches++;
        }
        template <> __global__ void k<char, 0>(int* out) { *out = -1; }
        }";
    let Some(library) = library(text) else { return };
    assert_eq!(run(&library, "plain").unwrap(), 1);
    assert_eq!(run(&library, "ns::k<short, 2>").unwrap(), 32);
    // It is the same kernel, with the same variable.
    assert_eq!(run(&library, "ns::k<short int, TWO>").unwrap(), 132);
    assert_eq!(run(&library, "ns::k<char, 1 - 1>").unwrap(), -1);
    refused(&library, "ns::k<int, 3>", ErrorKind::Compile, "too far");
    refused(&library, "absent<int>", ErrorKind::NotFound, "absent");
}

#[test]
fn no_instance_gets_a_variable_of_its_own() {
    let uses = [
        ("__device__ int count;", "count"),
        (
            "#define MAKE(name) __device__ int name;\nMAKE(count)",
            "count",
        ),
        ("template <class T> __device__ T count;", "count<int>"),
        (
            "__device__ int& count() { static int kept; return kept; }",
            "count()",
        ),
    ];
    for (declaration, count) in uses {
        let text = format!(
            "{declaration}\ntemplate <int N> __global__ void add(int* out) {{ *out = {count} += N; }}
            void host(int* out) {{ add<4><<<1, 1>>>(out); }}"
        );
        let Some(library) = library(&text) else {
            return;
        };
        assert_eq!(run(&library, "add<1>").unwrap(), 1, "{declaration}");
        assert_eq!(run(&library, "add<2 * 2>").unwrap(), 5, "{declaration}");
        refused(
            &library,
            "add<2>",
            ErrorKind::InvalidArgument,
            "instantiate",
        );
    }
}

#[test]
fn empty_objects_and_constant_members_keep_no_instance_out() {
    let text = "#include <thrust/execution_policy.h>
        template <int N> struct Traits { static constexpr int value = N; };
        template <> struct Traits<2> { static constexpr int value = 2; };
        template <int N> __global__ void k(int* out) { *out = Traits<N>::value; }";
    let Some(library) = library(text) else { return };
    assert_eq!(run(&library, "k<1>").unwrap(), 1);
    assert_eq!(run(&library, "k<2>").unwrap(), 2);
}

#[test]
fn what_the_host_wrote_reaches_an_instance_that_the_file_launches() {
    let text = "__constant__ int scale;
        template <int N> __global__ void k(int* out) { *out = scale * N; }
        void host(int* out) { constexpr int n = 3; k<n><<<1, 1>>>(out); }";
    let Some(library) = library(text) else { return };
    let stream = library.device().stream().unwrap();
    let mut scale = library.global::<i32>("scale").unwrap();
    stream.write(&mut scale, &[7]).unwrap();
    assert_eq!(run(&library, "k<3>").unwrap(), 21);
    refused(&library, "k<4>", ErrorKind::InvalidArgument, "`scale`");
}

#[test]
fn a_kernel_that_cannot_be_built_gives_its_reason_and_costs_no_other() {
    let text = "texture<float, 2> old;
        __device__ float fetch(int x) { return tex2D(old, x, x); }
        struct Reader { __device__ float operator()(int x) const { return fetch(x); } };
        __global__ void through_a_class(float* out) { *out = Reader()(1); }
        #define KERNEL(name) __global__ void name(int* out) { *out = cub::Absent(); }
        KERNEL(from_a_macro)
        __device__ int fetch(float) { return 7; }
        __global__ void fine(int* out) { *out = fetch(1.f); }";
    let Some(library) = library(text) else { return };
    assert_eq!(run(&library, "fine").unwrap(), 7);
    refused(&library, "through_a_class", ErrorKind::Compile, "tex");
    refused(&library, "from_a_macro", ErrorKind::Compile, "cub");
}
