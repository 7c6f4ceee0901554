//! Which kernels a bundle holds, and what it says of the others.

use gpu_compile::{Build, Compiler, ErrorKind, Source, Target};

use crate::gpus::with_each_gpu;
use crate::{compile, kernel_names};

const KERNELS: &str = "#include <torch/extension.h>
    template <class T, int N = 1> __global__ void k(const T* x, int n) { static_assert(N != 13); }
    namespace a { namespace { template <bool B> __global__ void inner() {} } }\n";

#[test]
fn a_bundle_holds_the_instances_that_host_code_launches() {
    let host = "
        void plain(float* x) { const int n = 1 << 2; k<float, n><<<1, 1>>>(x, n); }
        void deduced() { double *w, *x; k<<<1, 1>>>(x + 1, 0); k << <1, 1 >> > ((char*)x, 0); }
        template <class U, int M = 5> void run(U* x) { using V = U; if (M != 13) k<V, M><<<1, 1>>>(x, 0); }
        template void run(short* x);
        #define DONE() (void)0; break
        #define BOTH(N) case N: run<int, N>(x); DONE();
        void chosen(int* x, int n) { switch (n) { BOTH(6) BOTH(7) } k<int, n><<<1, 1>>>(x, 0); }
        template <class T> struct Layer { void forward(T* x); };
        template <class T> void Layer<T>::forward(T* x) { k<T, 8><<<1, 1>>>(x, 0); }
        template struct Layer<long>;
        void torch_(at::Tensor t) {
            AT_DISPATCH_FLOATING_TYPES_AND_HALF(t.type(), \"\", [&] { k<scalar_t, 9><<<1, 1>>>(t.data_ptr<scalar_t>(), 0); });
        }
        void hip(bool* x) { hipLaunchKernelGGL((k<bool, 2>), 1, 1, 0, 0, x, 0); k<bool, 13><<<1, 1>>>(x, 0); }
        namespace a { void f() { auto chosen = inner<true>; } }";
    let source = Source::new([KERNELS, host].concat());
    let check = |compiler: &Compiler| {
        let image = compiler.clone().with_launches().compile(&source).unwrap();
        let expected = "k<float, 4>;k<double, 1>;k<char, 1>;k<short, 5>;k<int, 6>;k<int, 7>;k<long, 8>;\
            k<float, 9>;k<double, 9>;k<c10::Half, 9>;k<bool, 2>;a::inner<true>";
        for name in expected.split(';') {
            image.find_kernel(name).unwrap();
        }
        assert_eq!(image.kernels().len(), 12, "{:?}", kernel_names(&image));
        assert_eq!(image.omissions().count(), 0);
    };
    with_each_gpu(|compiler, _| check(compiler));
    once_is_enough!();
    check(&Compiler::new(Target::host()));
}

#[test]
fn what_is_declared_extern_is_left_to_the_file_that_instantiates_it() {
    once_is_enough!();
    let host = "
        template <int N> void run(float* x) { k<float, N><<<1, 1>>>(x, 0); }
        template <int N> struct Layer { void forward(int* x) { k<int, N><<<1, 1>>>(x, 0); } };
        #define INSTANCE(N) template void run<N>(float*);
        extern INSTANCE(1) extern INSTANCE(2) extern INSTANCE(3)
        extern template struct Layer<5>;
        INSTANCE(2)
        void all(float* x) { run<1>(x), run<4>(x), Layer<5>().forward(0); }";
    let compiler = Compiler::new(Target::host()).with_launches();
    let image = compiler.compile(&Source::new([KERNELS, host].concat()));
    let image = image.unwrap();
    for name in ["k<float, 2>", "k<float, 4>"] {
        image.find_kernel(name).unwrap();
    }
    assert_eq!(image.kernels().len(), 2, "{:?}", kernel_names(&image));
}

#[test]
fn a_bundle_names_what_it_lacks_and_keeps_that() {
    once_is_enough!();
    let rest =
        "__global__ void sample(float* x, cudaTextureObject_t t) { *x = tex1Dfetch<float>(t, 0); }
        void host(int* x) { k<<<1, 1>>>(x, 0); }";
    let build = Build::new().source(Source::new([KERNELS, rest].concat()));
    let bundle = build.targets([Target::host()]).bundle().unwrap();
    let read = gpu_compile::Bundle::parse(&bundle.to_bytes()).unwrap();
    let [template, texture] = &gpu_compile::omissions(&read)[..] else {
        panic!("{:?}", gpu_compile::omissions(&read))
    };
    assert!(template.contains("`inner` has no instance"), "{template}");
    assert!(
        texture.contains("`sample` cannot be built") && texture.contains("kernel.cu:4"),
        "{texture}"
    );
}

#[test]
fn a_mistake_or_a_doubt_stays_an_error() {
    once_is_enough!();
    let cases = [
        (
            "__global__ void typo(int* x) { x[treadIdx.x] = 0; }",
            "treadIdx",
        ),
        ("#error \"define a tile\"", "define a tile"),
        ("#include \"absent.cuh\"", "absent.cuh"),
        (
            "#include \"config.h\"\n#ifndef TILE\n#define TILE 16\n#endif\n__global__ void k(int* x) { *x = TILE; }",
            "config.h",
        ),
        (
            "#include <mine/all.h>\n__global__ void k(int* x) {\n#if USE_FAST\n*x = 1;\n#endif\n}",
            "mine/all.h",
        ),
    ];
    for (text, named) in cases {
        let text =
            format!("{text}\n__global__ void fine() {{}}\nint main() {{ fine<<<1, 1>>>(); }}");
        let error = compile(&Source::new(text)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Compile && error.to_string().contains(named),
            "{error}"
        );
    }
}
