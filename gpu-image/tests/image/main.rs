//! Tests of the public API, on images that the vendors' own tools made: see `fixtures/generate.py`.

mod bundle;
mod containers;
#[cfg(target_os = "linux")]
mod cpu;
mod damage;
mod effects;
mod formats;
mod limits;
mod names;
mod ptx;
mod source;
mod targets;

use std::path::{Path, PathBuf};

use gpu_image::{Bundle, Error, ErrorKind, Image, KernelInfo, ParamKind};
use proptest::test_runner::{Config, RngSeed};

fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

fn image(name: &str) -> Image {
    Image::parse(&fixture(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

const PTX_HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// A module with this text from line 4 on.
fn module(text: &str) -> Result<Image, Error> {
    Image::parse(format!("{PTX_HEADER}{text}").as_bytes())
}

fn kernel<'a>(image: &'a Image, name: &str) -> &'a KernelInfo {
    &image.kernels()[image.find_kernel(name).unwrap()]
}

/// The offset and size of each parameter.
fn layout(kernel: &KernelInfo) -> Vec<(usize, usize)> {
    kernel
        .params()
        .iter()
        .map(|p| (p.offset(), p.size()))
        .collect()
}

fn kinds(kernel: &KernelInfo) -> Vec<ParamKind> {
    kernel.params().iter().map(|p| p.kind()).collect()
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.to_string().contains(words),
        "`{error}` lacks `{words}`"
    );
    assert_eq!(error.kind(), kind, "{error}");
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// What holds for whatever parses: each symbol is found, and a bundle of it reads back the same.
fn assert_consistent(bundle: &Bundle) {
    for image in bundle.units().iter().flat_map(|unit| unit.images()) {
        assert_eq!(image.bytes().as_ptr().addr() % 16, 0);
        for (index, kernel) in image.kernels().iter().enumerate() {
            assert_eq!(image.find_kernel(kernel.symbol()).unwrap(), index);
        }
    }
    assert_eq!(&Bundle::parse(&bundle.to_bytes()).unwrap(), bundle);
}

/// Gives a changed bundle the right length and checksum, so that the parser looks further.
fn reseal(mut bundle: Vec<u8>) -> Vec<u8> {
    let (header, body) = bundle.split_at_mut(24);
    header[12..16].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    header[16..].copy_from_slice(&(body.len() as u64).to_le_bytes());
    bundle
}

fn position(haystack: &[u8], needle: &[u8]) -> usize {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
        .unwrap()
}

fn patched(mut bytes: Vec<u8>, at: usize, value: &[u8]) -> Vec<u8> {
    bytes[at..at + value.len()].copy_from_slice(value);
    bytes
}
