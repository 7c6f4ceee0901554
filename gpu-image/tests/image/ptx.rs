use gpu_image::ParamKind::{Float, Integer, Pointer, Unknown};
use gpu_image::{ErrorKind, Image};
use proptest::prelude::*;

use crate::formats::assert_is_sample;
use crate::{PTX_HEADER, assert_error, fixture, kernel, kinds, layout, module, seeded};

fn sample() -> String {
    String::from_utf8(fixture("clang-sm_70.ptx")).unwrap()
}

#[test]
fn the_driver_gets_the_same_text_however_the_file_was_saved() {
    let text = sample();
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let marked = format!("\u{feff}{text}");
    let files: [Vec<u8>; 7] = [
        text.clone().into(),
        format!("{text}\0").into(),
        format!("{text}\0\0\0\0").into(),
        marked.clone().into(),
        text.replace('\n', "\r").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ];
    for file in files {
        assert_eq!(
            Image::parse(&file).unwrap().bytes(),
            format!("{text}\0").as_bytes()
        );
    }
    assert_is_sample(&Image::parse(text.replace('\n', "\r\n").as_bytes()).unwrap());
}

#[test]
fn characters_that_the_driver_refuses_are_replaced() {
    let latin1 = [b"// caf\xe9\n", PTX_HEADER.as_bytes()].concat();
    for file in [latin1, format!("// café\n{PTX_HEADER}").into()] {
        assert!(
            Image::parse(&file)
                .unwrap()
                .bytes()
                .starts_with(b"// caf?\n.version")
        );
    }
    assert_eq!(
        module(".entry\u{a0}k() {}").unwrap().kernels()[0].symbol(),
        "k"
    );
}

#[test]
fn a_nul_inside_is_refused_with_its_line() {
    assert_error(
        module(".entry k()\n{\0}"),
        ErrorKind::InvalidImage,
        "line 5: there is a NUL",
    );
}

#[test]
fn what_is_not_a_kernel_or_a_global_is_passed_over() {
    let image = module(
        r#"
        /* .entry in_a_comment() { */
        #line 7 "a.cu"
        .file 1 "C:\src\{odd}.cu", 1700000000, 12
        .pragma "nounroll";
        .extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 args);
        .extern .shared .align 16 .b8 global_smem[];
        .extern .global .u32 elsewhere;
        .global .align 1 .b8 $str[3] = {104, 105, 0};
        .global .u8 _ZNSt17integral_constantIbLb1EE5valueE = 1;
        .global .u8 _ZN14_INTERNAL_k_cu4cuda3std6ignoreE[1];
        .global .texref picture;
        .weak .func .attribute(.unified(0xAB, 0xCD)) stop() .noreturn { trap; }
        .alias halt, stop;
        .visible .entry k(.param .u64 p);
        .visible .entry k(.param .u64 p) // {
        .maxnreg 32 .pragma "nounroll"; .minnctapersm 2 .explicitcluster
        {
            .loc 1 2 3, function_name $L__info_string0, inlined_at 1 4 5
            { .reg .b32 t; ld.global.v2.u32 {%r1, %r2}, [%rd1]; } // }
            .pragma "}";
        }
        .section .debug_info { .b8 1 .b32 .debug_abbrev $L__info_string0: .b64 k }
        .section .debug_macinfo { }
        "#,
    )
    .unwrap();
    assert_eq!(
        image
            .kernels()
            .iter()
            .map(|k| k.to_string())
            .collect::<Vec<_>>(),
        ["k(8-byte value)"]
    );
    assert_eq!(image.globals(), []);
}

#[test]
fn the_size_of_each_form_of_variable_is_right() {
    let image = module(
        ".global .u32 a, b[0x10], c = 7;
         .visible .const .align 8 .v4 .f32 d[2][3];
         .global .attribute(.managed) .s16 e[] = {-1, 2, 3};
         .global .f64 f[][2] = {{1.0, 2.5e-3}, {0d3FF0000000000000, 4.0}, {5.0, 6.0}};
         .common .global .u64 g[2] = {generic(a), generic(b)+4};
         .global.align 4.b8 h[010];",
    )
    .unwrap();
    let sizes: Vec<_> = image
        .globals()
        .iter()
        .map(|g| (g.symbol(), g.size()))
        .collect();
    assert_eq!(
        sizes,
        [
            ("a", 4),
            ("b", 64),
            ("c", 4),
            ("d", 96),
            ("e", 6),
            ("f", 48),
            ("g", 16),
            ("h", 8)
        ]
    );
}

#[test]
fn only_a_type_that_settles_the_kind_gives_one() {
    let image = module(
        ".entry k(.param .f32 a, .param .b32 b, .param .u32 c, .param .u64 d, .param .b64 e,
                  .param .u64 .ptr .global .align 1 f, .param .align 4 .f32 g[1], .param.u64.ptr h)
         .maxntid 16, 8, 2 {}",
    )
    .unwrap();
    let k = kernel(&image, "k");
    assert_eq!(
        kinds(k),
        [
            Float, Unknown, Integer, Unknown, Unknown, Pointer, Unknown, Pointer
        ]
    );
    assert_eq!((k.max_threads(), k.required_block()), (Some(256), None));
}

#[test]
fn a_bad_instruction_is_left_for_the_driver_to_report() {
    let image = module("nonsense here\n.entry k() { frobnicate %r1,, \"; \n ret }").unwrap();
    assert_eq!(image.kernels().len(), 1);
}

#[test]
fn a_bad_declaration_is_refused_with_its_line() {
    let invalid = |text, words| assert_error(module(text), ErrorKind::InvalidImage, words);
    invalid(
        ".entry k(\n.param .f33 x) {}",
        "line 5: expected a type, but found `.f33`",
    );
    invalid(
        ".entry k(.param .u32 x .param .u32 y) {}",
        "line 4: expected `,`",
    );
    invalid(
        ".entry k(.param .align 3 .b8 x[3]) {}",
        "not a power of two",
    );
    invalid("\n.entry k() {\n ret;", "line 5: this `{` is never closed");
    invalid(".entry k() {} }", "closes nothing");
    invalid(".entry k() {} .entry k() {}", "kernel `k` is defined twice");
    invalid(".global .b64 x[0x7fffffffffffffff];", "overflows");
    assert_error(
        Image::parse(b".version 8.0 .entry k() {}"),
        ErrorKind::InvalidImage,
        "expected `.target`",
    );
    assert_error(
        Image::parse(b".version 8.0 .target sm_50 .address_size 32"),
        ErrorKind::Unsupported,
        "64-bit",
    );
}

#[test]
fn text_cut_anywhere_in_a_kernel_is_refused() {
    let text = sample();
    let start = text.find(".entry saxpy").unwrap() + ".entry".len();
    let end = start + text[start..].find("\n}").unwrap() + 1;
    for len in start..=end {
        assert!(
            Image::parse(&text.as_bytes()[..len]).is_err(),
            "cut at {len}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn parameters_are_laid_out_like_a_c_struct(
        fields in prop::collection::vec((0..5u32, 1..9usize), 0..40),
        gap in prop::sample::select(vec![" ", "\r\n\t", " /* ) */ ", " // ,\n"]),
    ) {
        let (mut declarations, mut expected, mut end) = (Vec::new(), Vec::new(), 0usize);
        for (index, (log_align, count)) in fields.into_iter().enumerate() {
            let (align, size) = (1usize << log_align, count << log_align);
            declarations.push(match count {
                1 => format!(".param .b{} p{index}", 8 * size),
                _ => format!(".param .align {align} .b8 p{index}[{size}]"),
            });
            while end % align != 0 {
                end += 1;
            }
            expected.push((end, size));
            end += size;
        }
        let text = format!(".entry k ( {} ) {{ }}", declarations.join(" , ")).replace(' ', gap);
        prop_assert_eq!(layout(kernel(&module(&text).unwrap(), "k")), expected);
    }
}
