//! `cargo xtask layers`: checks that gpu-core's imports go one way.
//!
//! A file depends on each file whose item it names, through any number of re-exports. No two files or
//! folders that lie side by side may depend on each other, directly or by way of others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each uses only those after it. The files beside `lib.rs` come last.
const LAYERS: [&str; 6] = ["api", "launch", "memory", "queue", "order", "backend"];

#[derive(Debug, clap::Args)]
pub struct Args {}

/// A path from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// The paths that it names, as they are written.
    named: Vec<Name>,
    exported: Vec<Name>,
}

pub fn run(Args {}: Args) -> Result<()> {
    let mut modules = BTreeMap::new();
    read(Path::new("gpu-core/src"), &[], &mut modules)?;
    let faults = faults(&modules);
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    println!("gpu-core's {} modules depend one way", modules.len());
    Ok(())
}

fn read(folder: &Path, parent: &[String], modules: &mut BTreeMap<Name, Module>) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut name = parent.to_vec();
        name.extend((stem != "mod" && stem != "lib").then(|| stem.to_string()));
        if path.is_dir() {
            read(&path, &name, modules)?;
        } else if path.extension().is_some_and(|it| it == "rs") {
            modules.insert(name, parse(&std::fs::read_to_string(&path)?)?);
        }
    }
    Ok(())
}

fn parse(source: &str) -> Result<Module> {
    // A file's unit tests come last, and may use anything.
    let source = source
        .split("\n#[cfg(test)]\nmod ")
        .next()
        .unwrap_or(source);
    let mut module = Module::default();
    let tokens = source.parse().map_err(|error| anyhow!("{error}"))?;
    scan(tokens, &[], false, &mut module);
    Ok(module)
}

/// Collects the paths among the tokens, those in macros too. Inside a `use`'s braces, each has a prefix.
fn scan(tokens: TokenStream, prefix: &[String], in_export: bool, module: &mut Module) {
    let (mut path, mut colons) = (prefix.to_vec(), 2);
    let (mut is_public, mut is_export) = (false, in_export);
    let end = |path: &mut Name, is_export, module: &mut Module| {
        let list = if is_export {
            &mut module.exported
        } else {
            &mut module.named
        };
        let whole = std::mem::replace(path, prefix.to_vec());
        list.extend((whole.len() > prefix.len().max(1)).then_some(whole));
    };
    for token in tokens {
        match token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(word) => {
                if colons < 2 {
                    end(&mut path, is_export, module);
                }
                is_export |= is_public && word == "use";
                is_public = word == "pub";
                path.push(word.to_string());
            }
            TokenTree::Group(group) if colons == 2 && group.delimiter() == Delimiter::Brace => {
                scan(
                    group.stream(),
                    &std::mem::replace(&mut path, prefix.to_vec()),
                    is_export,
                    module,
                );
            }
            TokenTree::Group(group) => {
                end(&mut path, is_export, module);
                // The path in `pub(in ...)` is no dependency.
                if !is_public {
                    scan(group.stream(), &[], is_export, module);
                }
            }
            other => {
                end(&mut path, is_export, module);
                is_export = in_export || (is_export && other.to_string() != ";");
            }
        }
        colons = 0;
    }
    end(&mut path, is_export, module);
}

/// The file that defines what a path in `from` names, if it is one of ours.
fn resolve(modules: &BTreeMap<Name, Module>, from: &Name, path: &[String]) -> Option<Name> {
    let mut at = from.clone();
    for (index, word) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(word)].concat();
        match word.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => at = child,
            _ if index == 0 => return None,
            _ => {
                let mut exported = modules.get(&at)?.exported.iter();
                let source = exported.find(|source| source.last() == Some(word));
                return source.map_or(Some(at.clone()), |source| resolve(modules, &at, source));
            }
        }
    }
    Some(at)
}

fn faults(modules: &BTreeMap<Name, Module>) -> Vec<String> {
    let (mut edges, mut faults) = (BTreeSet::new(), BTreeSet::new());
    let layer = |name: &Name| {
        LAYERS
            .iter()
            .take_while(|it| name.first().is_none_or(|own| own != *it))
            .count()
    };
    for (from, module) in modules {
        for to in module
            .named
            .iter()
            .filter_map(|path| resolve(modules, from, path))
        {
            if layer(&to) < layer(from) {
                faults.insert(format!(
                    "{} uses {}, which is above it",
                    from.join("::"),
                    to.join("::")
                ));
            }
            // The edge joins the two where their paths part. A folder's `mod.rs` lies beside its files.
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let side = |name: &Name| match name.get(..=shared) {
                Some(side) => side.join("::"),
                None => format!("{}::self", name.join("::")),
            };
            edges.insert((side(from), side(&to)));
        }
    }
    // What is left once nothing that leads nowhere, or that nothing leads to, remains.
    loop {
        edges.retain(|(from, to)| from != to);
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let count = edges.len();
        edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if edges.len() == count {
            break;
        }
    }
    faults.extend(
        edges
            .iter()
            .map(|(from, to)| format!("in a cycle: {from} uses {to}")),
    );
    faults.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, &str)]) -> Vec<String> {
        let name = |name: &str| name.split_terminator('/').map(str::to_owned).collect();
        faults(
            &files
                .iter()
                .map(|(file, text)| (name(file), parse(text).unwrap()))
                .collect(),
        )
    }

    #[test]
    fn an_import_from_above_is_found_through_re_exports() {
        let mut files = [
            ("", "pub use api::{Stream};"),
            ("api", "pub(crate) use stream::Stream;"),
            ("api/stream", "use crate::order::Stamp;"),
            (
                "order",
                "/// [`crate::Stream`]\npub(in crate::api) struct Stamp;",
            ),
        ];
        assert_eq!(check(&files), [""; 0]);
        files[3].1 = "fn f() { g!(crate::Stream::new()) }";
        assert!(check(&files).contains(&"order uses api::stream, which is above it".to_owned()));
    }

    #[test]
    fn a_cycle_among_a_folders_files_is_found() {
        let mut files = [
            ("queue", "use a::A; pub struct Q;"),
            ("queue/a", "use super::{b::{B, C}, c};"),
            ("queue/b", ""),
            ("queue/c", ""),
        ];
        assert_eq!(check(&files), [""; 0]);
        files[2].1 = "use super::Q;";
        assert_eq!(check(&files).len(), 3);
    }
}
