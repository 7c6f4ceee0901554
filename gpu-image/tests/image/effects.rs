//! What kernels are proved to touch, and where they are made to wait.

use gpu_image::{Effects, Image, Program};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{fixture, image, module};

/// `%a` and `%b` hold the two pointers, and `%n` a 64-bit argument that is not known to be one.
fn kernel_of(code: &str) -> Image {
    let text = format!(
        ".entry k(.param .u64 a, .param .u64 .ptr .align 8 b, .param .u64 n) {{\n\
         ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u64 %n, [n];\n{code}\nret; }}"
    );
    module(&text).unwrap()
}

fn effects(code: &str) -> Effects {
    Program::new(&kernel_of(code)).unwrap().effects("k", 0b11)
}

fn only(reads: u64, writes: u64) -> Effects {
    Effects {
        reads,
        writes,
        ..Effects::default()
    }
}

#[test]
fn an_access_belongs_to_the_pointer_that_its_address_comes_from() {
    for (code, reads, writes) in [
        (
            "ld.global.nc.L2::128B.v2.f32 {%x, %y}, [%a+-8]; st.f32 [%b], %x;",
            1,
            2,
        ),
        ("ld.u64 %i, [%a]; add.s64 %p, %i, %b; st.u8 [%p], 1;", 1, 2),
        ("mad.wide.u32 %p, %tid.x, 4, %b; @!%q st.u8 [%p], 1;", 0, 2),
        ("selp.b64 %p, %a, %b, %q; st.u8 [%p], 1;", 0, 3),
        (
            "mov.u64 %p, %a; L: st.u8 [%p], 1; mov.u64 %p, %r; mov.u64 %r, %b; bra L;",
            0,
            3,
        ),
        (
            "sub.s64 %d, %b, %a; add.s64 %p, %a, %d; st.u8 [%p], 1;",
            0,
            3,
        ),
        (
            "cvt.u32.u64 %l, %a; and.b32 %m, %l, 15; cvt.u64.u32 %o, %m; add.s64 %p, %b, %o; st.u8 [%p], 1;",
            0,
            2,
        ),
        (
            "neg.s64 %d, %n; bfe.u64 %e, %a, 2, 2; mad.lo.s64 %p, %d, %e, %b; st.u8 [%p], 1;",
            0,
            2,
        ),
        ("and.b64 %p, %a, -16; ld.u8 %x, [%p];", 1, 0),
        (
            "cp.async.ca.shared.global [%s], [%b], 16; cp.async.wait_all;",
            2,
            0,
        ),
        (
            "cvta.shared.u64 %p, tile; atom.add.u32 %x, [%p], 1; st.volatile.shared::cta.u32 [%n], 1;",
            0,
            0,
        ),
        (
            "ld.const.u32 %x, [table+4]; mov.u64 %p, table; ld.global.u32 %x, [%p];",
            0,
            0,
        ),
        (
            ".loc 1 2 3, function_name f+4, inlined_at 1 5 6\nst.u8 [%a], 1;",
            0,
            1,
        ),
    ] {
        assert_eq!(effects(code), only(reads, writes), "{code}");
    }
}

#[test]
fn an_address_of_unknown_origin_is_never_taken_for_a_parameters() {
    for code in [
        "mov.u64 %p, %n;",
        "ld.u64 %p, [%a];",
        "ld.u64 %l, [%a]; selp.b64 %p, %b, %l, %q;",
        "mov.u64 %p, %b; @%q ld.u64 %p, [%a];",
        "st.local.u64 [%s], %a; ld.local.u64 %p, [%s];",
        "sub.s64 %d, %n, %a; add.s64 %p, %a, %d;",
        "sub.s64 %d, %a, %n; ld.u64 %l, [%b]; add.s64 %p, %l, %d;",
        "sub.s64 %d, %a, %b; add.s64 %p, %n, %d;",
        "neg.s64 %d, %n; add.s64 %p, %a, %d;",
        "xor.b64 %d, %a, %n; add.s64 %p, %b, %d;",
        "mov.b64 {%l, %h}, %a; mov.b64 %w, {%l, %h}; add.s64 %p, %b, %w;",
        "mov.u64 %p, 4096;",
    ] {
        let [read, written] = ["ld.u8 %x, [%p];", "st.u8 [%p], 1;"]
            .map(|access| effects(&format!("{code} {access}")));
        assert!(read.reads_elsewhere && !read.is_unbounded, "{code}");
        assert!(written.is_unbounded, "{code}");
    }
}

#[test]
fn signals_clocks_calls_globals_and_the_unknown_are_unbounded() {
    for code in [
        "atom.global.add.u32 %x, [%a], 1;",
        "red.add.u32 [%a], 1;",
        "ld.volatile.global.u32 %x, [%a];",
        "st.release.sys.u32 [%a], 1;",
        "membar.gl;",
        "mov.u64 %t, %globaltimer;",
        "call.uni (r), f, (p);",
        "st.global.u32 [counter], 1;",
        "tex.1d.v4.f32.s32 {%x, %y, %z, %w}, [%n, {%i}];",
        "cp.async.bulk.global.shared::cta.bulk_group [%a], [%s], 16;",
        "griddepcontrol.wait;",
        "next_years_instruction %a;",
        "add.s64 %p, %a, 2 * 4;",
    ] {
        assert!(effects(code).is_unbounded, "{code}");
    }
    assert_eq!(effects("red.add.u32 [%b], 1;").writes, 2);
}

#[test]
fn the_compilers_own_output_is_understood() {
    for name in ["clang-sm_70.ptx", "nvrtc12-sm_80.ptx", "nvrtc13-sm_120.ptx"] {
        let program = Program::new(&image(name)).unwrap();
        assert_eq!(program.effects("mixed", 0b1000), only(0, 0b1000), "{name}");
        assert_eq!(program.effects("_Z5twicePix", 1), only(0, 1), "{name}");
        assert!(program.effects("_Z5twicePix", 0).is_unbounded, "{name}");
        assert_eq!(program.effects("absent", 0), Effects::UNKNOWN);
    }
}

#[test]
fn every_thread_waits_before_it_touches_memory_or_leaves() {
    let edited = |code: &str| {
        let (image, _) = Program::new(&kernel_of(code))?.starting_early(9, None)?;
        assert_eq!(image.target().to_string(), "sm_90");
        Some(String::from_utf8_lossy(image.bytes()).into_owned())
    };
    for (code, expected) in [
        (
            "add.s64 %p, %a, 4; ld.global.nc.f32 %x, [%p];",
            "4; griddepcontrol.wait; ld.global.f32",
        ),
        (
            "@%q bra END; st.u8 [%a], 1; END:",
            "griddepcontrol.wait; @%q bra",
        ),
        ("L: add.s32 %i, %i, 1; bra L;", "griddepcontrol.wait; L:"),
        ("", "griddepcontrol.wait; ret"),
    ] {
        let text = edited(code).unwrap();
        assert!(text.contains(expected) && !text.contains(".nc."), "{text}");
    }
    assert_eq!(edited("call.uni f, ();"), None);
    for target in ["sm_60", "sm_80, debug"] {
        let text = format!(".version 8.0 .target {target} .entry k() {{ ret; }}");
        let program = Program::new(&Image::parse(text.as_bytes()).unwrap()).unwrap();
        assert!(program.starting_early(9, None).is_none());
    }
}

/// Where the two buffers are. Nothing that the programs below add up carries an address past 2^32.
const PLACES: [u64; 3] = [1 << 40, 5 << 40, 13 << 40];

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Runs random arithmetic on the arguments. If the result lands in memory, the proof must cover that.
    #[test]
    fn a_proof_covers_what_random_arithmetic_reaches(
        steps in prop::collection::vec((0..8usize, 0..5usize, 0..5usize, 0..5usize, any::<bool>()), 1..7),
    ) {
        let names = ["%a", "%b", "%n", "%i", "%j"];
        let mut values = [PLACES[0], PLACES[1], PLACES[2], 8, 24];
        let mut code = "mov.u64 %i, 8; mov.u64 %j, 24;".to_owned();
        let mut last = 0;
        for (kind, to, left, right, choice) in steps {
            let ([x, y], [d, l, r]) = ([values[left], values[right]], [to, left, right].map(|at| names[at]));
            let (text, value) = match kind {
                0 | 1 => (format!("add.s64 {d}, {l}, {r};"), x.wrapping_add(y)),
                2 => (format!("sub.s64 {d}, {l}, {r};"), x.wrapping_sub(y)),
                3 => (format!("selp.b64 {d}, {l}, {r}, %q;"), if choice { x } else { y }),
                4 => (format!("@%q mov.b64 {d}, {l};"), if choice { x } else { values[to] }),
                5 => (format!("xor.b64 {d}, {l}, {r};"), x ^ y),
                6 => (format!("neg.s64 {d}, {l};"), x.wrapping_neg()),
                _ => (format!("and.b64 {d}, {l}, -8;"), x & !7),
            };
            (values[to], last) = (value, to);
            code += &text;
        }
        let proved = effects(&format!("{code} st.u8 [{}], 1;", names[last]));
        if let Some(reached) = PLACES.iter().position(|place| values[last].abs_diff(*place) < 1 << 32) {
            prop_assert!(proved.is_unbounded || proved.writes >> reached & 1 == 1, "{code}");
        }
    }

    #[test]
    fn damaged_code_is_read_without_a_panic(
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"{}[]();,:@.%-0 \n/\""[..])), 1..6),
    ) {
        let mut text = fixture("nvrtc13-sm_120.ptx");
        for (at, byte) in edits {
            *at.get_mut(&mut text) = byte;
        }
        if let Ok(image) = Image::parse(&text) && let Some(program) = Program::new(&image) {
            for kernel in image.kernels() {
                prop_assert_eq!(program.effects(kernel.symbol(), 0b110).writes & !0b110, 0);
            }
            if let Some((early, _)) = program.starting_early(9, None) {
                prop_assert_eq!(early.kernels().len(), image.kernels().len());
            }
        }
    }
}
