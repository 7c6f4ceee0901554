use gpu_image::{Bundle, ErrorKind, ParamKind, Source, Unit};
use proptest::prelude::*;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::{
    assert_consistent, assert_error, fixture, image, kernel, module, patched, reseal, seeded,
};

pub fn small() -> Bundle {
    let source = Source::new("text")
        .define("N", 4)
        .header("h.h", "header")
        .instantiate("k<int>");
    let image = module(".entry k(.param .f32 x) {}")
        .unwrap()
        .with_alias("k<int>", "k");
    Bundle::new(vec![Unit::new(Some(source), vec![image])])
}

/// The file was written by release 0.5.0, and must never be regenerated.
#[test]
fn the_committed_version_1_bundle_loads_and_is_written_back_unchanged() {
    let bytes = fixture("version-1.bundle");
    let bundle = Bundle::parse(&bytes).unwrap();
    let [unit] = bundle.units() else {
        panic!("{bundle:?}")
    };
    let source = unit.source().unwrap();
    assert_eq!(source.file_name(), "sample.cu");
    assert_eq!(source.defines().collect::<Vec<_>>(), [("FOUR", "4")]);
    assert_eq!(source.instantiations(), ["ns::scale<float, FOUR>"]);

    let targets: Vec<_> = unit
        .images()
        .iter()
        .map(|image| format!("{} {}", image.target(), image.format()))
        .collect();
    assert_eq!(
        targets,
        [
            "sm_80 cubin",
            "sm_80 PTX",
            "gfx942 AMD code object",
            "x86_64 CPU image",
            "x86_64-v3 CPU image",
            "aarch64 CPU image"
        ]
    );
    for image in unit.images() {
        crate::formats::assert_is_sample(image);
        assert_eq!(
            kernel(image, "ns::scale<float, FOUR>").name(),
            "ns::scale<float, 4>"
        );
    }
    assert_eq!(
        kernel(&unit.images()[0], "saxpy").params()[0].kind(),
        ParamKind::Float
    );
    assert!(bundle.to_bytes() == bytes);

    let best = |device: &str| {
        unit.images_for(&device.parse().unwrap())
            .iter()
            .map(|image| image.target().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(best("x86_64-v3"), ["x86_64-v3", "x86_64"]);
    assert_eq!(best("x86_64"), ["x86_64"]);
    assert_eq!(best("aarch64"), ["aarch64"]);
}

#[test]
fn every_format_survives_being_bundled() {
    for name in [
        "zstd.fatbin",
        "zstd.hipfb",
        "shapes.ptx",
        "shapes.cubin",
        "gfx90a.hsaco",
    ] {
        assert_consistent(&Bundle::parse(&fixture(name)).unwrap());
    }
    assert_consistent(&Bundle::new(Vec::new()));
}

#[test]
fn the_bytes_depend_on_neither_order_of_calls_nor_local_folders() {
    let bytes = |source, image| Bundle::new(vec![Unit::new(Some(source), vec![image])]).to_bytes();
    let (source, image) = (Source::new("x"), image("shapes.ptx"));
    assert_eq!(
        bytes(
            source.clone().header("a", "1").header("b", "2"),
            image
                .clone()
                .with_alias("a", "large")
                .with_alias("b", "marked")
        ),
        bytes(
            source
                .header("b", "2")
                .header("a", "1")
                .include_dir("/here"),
            image.with_alias("b", "marked").with_alias("a", "large")
        ),
    );
}

fn compressed(bundle: &Bundle) -> Vec<u8> {
    let zstd = |bytes: &[u8]| Ok::<_, ()>(compress_to_vec(bytes, CompressionLevel::Fastest));
    bundle.to_compressed_bytes(zstd).unwrap()
}

/// The file is `version-1.bundle` through zstd's level 19, and must never be regenerated.
#[test]
fn the_committed_version_2_bundle_holds_what_version_1_does() {
    let (plain, packed) = (fixture("version-1.bundle"), fixture("version-2.bundle"));
    let bundle = Bundle::parse(&packed).unwrap();
    assert!(bundle.to_bytes() == plain);
    assert!(Bundle::parse(&compressed(&bundle)).unwrap() == bundle);
}

/// The file must never be regenerated.
#[test]
fn the_committed_version_3_bundle_keeps_its_linked_source_and_so_does_version_4() {
    let bytes = fixture("version-3.bundle");
    let bundle = Bundle::parse(&bytes).unwrap();
    let [linked] = bundle.units()[0].source().unwrap().linked() else {
        panic!("{bundle:?}")
    };
    assert_eq!(linked.file_name(), "twice.cu");
    assert!(bytes[8] == 3 && bundle.to_bytes() == bytes);
    let packed = compressed(&bundle);
    assert!(packed[8] == 4 && Bundle::parse(&packed).unwrap() == bundle);
}

#[test]
fn a_compressed_bundle_must_expand_to_its_stated_size_within_the_limit() {
    let stating = |size: u64| {
        let bytes = patched(compressed(&small()), 24, &size.to_le_bytes());
        Bundle::parse(&reseal(bytes))
    };
    let size = small().to_bytes().len() as u64 - 24;
    assert_eq!(stating(size).unwrap(), small());
    for wrong in [0, size - 1, size + 1, 1 << 30] {
        assert_error(stating(wrong), ErrorKind::InvalidImage, "does not expand");
    }
    let error = stating(u64::MAX).unwrap_err().to_string();
    assert!(error.contains("decompressed bytes"), "{error}");
}

#[test]
fn any_flipped_bit_is_noticed() {
    for bytes in [small().to_bytes(), compressed(&small())] {
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(Bundle::parse(&flipped).is_err(), "bit {bit}");
        }
    }
}

#[test]
fn the_error_says_what_happened_to_the_file() {
    let bytes = small().to_bytes();
    let invalid =
        |bytes: &[u8], words| assert_error(Bundle::parse(bytes), ErrorKind::InvalidImage, words);
    invalid(&bytes[..bytes.len() / 2], "cut short");
    invalid(&[&bytes[..], b"\n"].concat(), "1 bytes follow its end");
    invalid(&patched(bytes.clone(), 50, b"?"), "checksum");
    invalid(
        &bytes
            .iter()
            .copied()
            .filter(|&b| b != b'\r')
            .collect::<Vec<_>>(),
        "line endings",
    );
    assert_error(
        Bundle::parse(&patched(bytes, 8, &[5])),
        ErrorKind::Unsupported,
        "version 5, and this release reads versions 1 to 4",
    );
}

#[test]
fn a_container_inside_a_bundle_is_refused() {
    for inner in [
        small().to_bytes(),
        fixture("zstd.hipfb"),
        fixture("zstd.fatbin"),
    ] {
        let (one, size) = (1u64.to_le_bytes(), (inner.len() as u64).to_le_bytes());
        let outer = [
            &small().to_bytes()[..24],
            &one,
            &[0],
            &one,
            &size,
            &inner,
            &[0; 16],
        ]
        .concat();
        assert_error(
            Bundle::parse(&reseal(outer)),
            ErrorKind::InvalidImage,
            "inside another container",
        );
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_source_reads_back(
        (name, text, fast_math) in (".*", ".*", any::<bool>()),
        pairs in prop::collection::vec((".*", ".*"), 0..5),
    ) {
        let mut source = Source::new(text).name(name).fast_math(fast_math);
        let mut image = module(".entry k() {}").unwrap();
        for (first, second) in pairs {
            source = source.define(&first, &second).header(&second, &first).instantiate(&first);
            image = image.with_alias(first, second);
        }
        assert_consistent(&Bundle::new(vec![Unit::new(Some(source), vec![image]), Unit::new(None, Vec::new())]));
    }
}
