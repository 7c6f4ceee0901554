//! What the fuzz targets run: all the code that reads C++, with no compiler and no file.

use gpu_image::{Source, Target};

use crate::host::{options::Family, rewrite::rewrite};
use crate::prepare::{Extent, build, gather};
use crate::{Error, ErrorKind, ir::Machine, lex::Lexed, ptx};

/// Prepares a source for each kind of compiler. Form feeds divide `text` into the source, the
/// header `a.h`, and the value of the macro `A`.
pub fn source(text: &str) {
    let mut parts = text.splitn(3, '\x0c');
    let mut part = || parts.next().unwrap_or_default();
    let source = Source::new(part())
        .header("a.h", part())
        .define("A", part());
    let Ok(gathered) = gather(&source) else {
        return;
    };
    let targets = ["gfx942", "sm_80"].map(|name| name.parse().expect("it is a target"));
    let extents = [Extent::Written, Extent::Instances, Extent::Launched];
    for (target, extent) in targets.iter().chain([&Target::host()]).zip(extents) {
        // Blames every line, so that each declaration goes through all its forms.
        let log = (0..20).map(|line| {
            format!(
                "kernel.cu:{line}:1: error: initialization is not supported for __shared__ 'std'\n"
            )
        });
        let error = Error::new(ErrorKind::Compile, "refused").with_log(log.collect::<String>());
        let built = build(&gathered.source, target, extent, |translation| {
            let (_, body) = translation
                .main()
                .split_once("\n#line 1 ")
                .expect("a marker");
            let requests =
                ["launches", "signatures"].map(|name| body.find(&format!("\n#line 1 \"<{name}>")));
            let body = &body[..requests.into_iter().flatten().min().unwrap_or(body.len())];
            // The marker's own line and a final line break come on top.
            assert_eq!(lines(body), lines(gathered.source.text()) + 2);
            Err(error.clone())
        });
        assert!(built.is_err_and(|error| error.kind() == ErrorKind::Compile));
    }
}

/// Rewrites a preprocessor's output for the CPU.
pub fn preprocessed(text: &str) {
    if let Ok(rewritten) = rewrite(text, Family::Gcc, false) {
        assert!(lines(&rewritten.text) >= lines(text));
    }
}

/// Translates the inline PTX of `text`, and then `text` as the templates of statements, which form
/// feeds divide. Whatever a template holds, it must stay within its statement.
pub fn inline_ptx(text: &str) {
    let statements = text.split('\x0c').map(|template| {
        let template = template.replace(['\\', '"'], "").replace('\n', "\\n");
        format!("asm(\"{template};\" : \"=r\"(a), \"+l\"(b) : \"f\"(c), \"h\"(d), \"n\"(4));\n")
    });
    let kernel = format!(
        "__global__ void k() {{\n{}}} end",
        statements.collect::<String>()
    );
    for machine in [Machine::Amd, Machine::Nvidia] {
        if let (Some(translated), _) = ptx::translate(text, machine) {
            assert_eq!(lines(&translated), lines(text));
        }
        if let (Some(translated), _) = ptx::translate(&kernel, machine) {
            assert_eq!(lines(&translated), lines(&kernel));
            let code = Lexed::new(&translated).code;
            let body = code.iter().position(|token| token.text == "{");
            let end = crate::lex::group_end(&code, body.expect("the kernel has a body"));
            assert_eq!(end + 1, code.len(), "{translated}");
        }
    }
}

fn lines(text: &str) -> usize {
    text.matches('\n').count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::with_cases(500)
        })]

        #[test]
        fn damaged_kernels_keep_their_lines(
            cuts in prop::collection::vec((any::<prop::sample::Index>(), 0..200usize), 0..12)
        ) {
            const KERNELS: &str = concat!(
                "__global__ void k(int* x) { asm(R\"(a;\n b;)\"); }\x0c",
                "extern __shared__ float s[]; __device__ int g; int main() { k<<<1, 1>>>(0); }\n",
                "template <int N> __global__ void __launch_bounds__(32) t(volatile int* v, int n) {\n",
                "  __shared__ int a[N], b; int i = blockIdx.x * blockDim.x + threadIdx.x;\n",
                "  if (i >= n) return; while (atomicCAS(v, 0, 1)); v[i] += v[i + 1]; }\n",
                "#define L(T, ...) t<T##0, __VA_ARGS__><<<1, 1>>>(p)\ntemplate <class T = int> void f(T* p) {\n",
                "  const int N = 2; using U = T; t<N><<<1, 1>>>((U*)p, 1); L(1, #); } template void f(float*);\n",
                "#include \"a.h\"\n#define M(x) asm(\"mov %0;\" \\\n : \"=r\"(x)) // é\n# 7 \"f\"\n",
            );
            let letters: Vec<_> = KERNELS.chars().collect();
            let pieces = cuts.iter().map(|(at, len)| letters[at.index(letters.len())..].iter().take(*len));
            let text: String = pieces.flatten().collect();
            super::source(&text);
            super::preprocessed(&text);
        }

        #[test]
        fn damaged_ptx_stays_within_its_statement(
            cuts in prop::collection::vec((any::<prop::sample::Index>(), 0..80usize), 0..8)
        ) {
            const PTX: &str = concat!(
                "{ .reg .pred p; .reg .b32 r<4>; again: setp.lt.and.s32 p|_, %0, (1 << 4) | 3, !p;\x0c",
                "@!p bra again; ld.shared.v2.u32 {r0, r1}, [%0 + -4]; add.f32 %2, 1e-3, 0f3f800000; }",
                "mov.b64 %1, {%tid.x, %%laneid}; /* é */ cp.async.cg.shared.global.L2::128B [r3], [%1], %4;",
                "asm volatile(R\"(bar.sync\n %[n], 64;)\" : : [n] \"r\"(({ asm(\"}\"); 1; })));",
            );
            let letters: Vec<_> = PTX.chars().collect();
            let pieces = cuts.iter().map(|(at, len)| letters[at.index(letters.len())..].iter().take(*len));
            super::inline_ptx(&pieces.flatten().collect::<String>());
        }
    }
}
