//! Lists the manual's pages, so that a new one is tested with no further step.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("Cargo sets it"));
    let root = folder("CARGO_MANIFEST_DIR").join("../..").canonicalize()?;
    let mut pages = vec![root.join("README.md"), root.join("CONTRIBUTING.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.is_file() && page.extension().is_some_and(|ending| ending == "md"));
    pages.sort();

    let mut code = format!("#[cfg(test)]\nconst PAGES: &[&str] = &{pages:?};\n");
    for page in &pages {
        code += &format!(
            "#[cfg(doctest)]\n#[doc = include_str!({page:?})]\nmod {} {{}}\n",
            module(page)
        );
    }
    println!("cargo::rerun-if-changed=../../README.md");
    println!("cargo::rerun-if-changed=../../CONTRIBUTING.md");
    println!("cargo::rerun-if-changed=../../docs");
    fs::write(folder("OUT_DIR").join("pages.rs"), code)
}

fn module(page: &Path) -> String {
    let stem = page
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    format!(
        "page_{}",
        stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}
