use gpu_image::{ErrorKind, Source};

use crate::assert_error;

#[test]
fn a_file_reads_the_same_in_any_encoding() {
    let text = "// café\r\n__global__ void k() {}";
    let marked = format!("\u{feff}{text}");
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("données du noyau");
    std::fs::create_dir(&folder).unwrap();
    let files: [Vec<u8>; 4] = [
        text.into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for bytes in files {
        std::fs::write(folder.join("é.cu"), bytes).unwrap();
        let source = Source::from_file(folder.join("é.cu")).unwrap();
        assert_eq!(source, Source::new(text).name("é.cu").include_dir(&folder));
    }
    std::fs::write(folder.join("latin-1.cu"), b"int a; // caf\xe9").unwrap();
    let source = Source::from_file(folder.join("latin-1.cu")).unwrap();
    assert_eq!(source.text(), "int a; // caf\u{fffd}");
    assert_error(Source::from_file(&folder), ErrorKind::Io, "is a folder");
}

#[test]
fn a_later_definition_or_header_replaces_an_earlier_one() {
    let source = Source::new("")
        .define("N", 1)
        .define("M", "x")
        .define("N", 2)
        .header("h", "a")
        .header("h", "\u{feff}b");
    assert_eq!(
        source.defines().collect::<Vec<_>>(),
        [("M", "x"), ("N", "2")]
    );
    assert_eq!(source.headers().collect::<Vec<_>>(), [("h", "b")]);
}

#[test]
fn a_nul_anywhere_is_refused() {
    let plain = || Source::new("int a;");
    plain().validate().unwrap();
    assert_error(
        Source::new("\n\n\0").validate(),
        ErrorKind::InvalidInput,
        "kernel.cu, line 3",
    );
    assert_error(
        plain().header("h.h", "\0").validate(),
        ErrorKind::InvalidInput,
        "h.h, line 1",
    );
    for source in [
        plain().name("\0"),
        plain().define("\0", 1),
        plain().define("N", "\0"),
        plain().header("\0", ""),
        plain().instantiate("\0"),
    ] {
        assert_error(source.validate(), ErrorKind::InvalidInput, "NUL");
    }
}
