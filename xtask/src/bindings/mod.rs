//! `cargo xtask bindings`: regenerates the committed bindings from the vendors' headers.

#[cfg(feature = "bindings")]
mod collectives;
#[cfg(feature = "bindings")]
mod header;
#[cfg(feature = "bindings")]
mod hip;
#[cfg(feature = "bindings")]
mod offload;
#[cfg(feature = "bindings")]
mod rocm;

use anyhow::Result;

/// Regenerate the bindings from the vendors' headers (needs libclang)
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Change nothing, and fail if a committed file differs from the headers
    #[arg(long)]
    check: bool,
    /// Which bindings; all by default
    names: Vec<String>,
}

#[cfg(feature = "bindings")]
pub fn run(args: Args) -> Result<()> {
    use crate::fetch::Absent;

    type Generate = fn(&header::Output) -> Result<()>;
    let all: &[(&str, Generate)] = &[
        ("collectives", collectives::generate),
        ("hip", hip::generate),
        ("offload", offload::generate),
        ("rocm", rocm::generate),
    ];

    let known: Vec<_> = all.iter().map(|(name, _)| *name).collect();
    if let Some(name) = args
        .names
        .iter()
        .find(|name| !known.contains(&name.as_str()))
    {
        anyhow::bail!(
            "no bindings are called `{name}`; there are {}",
            known.join(", ")
        );
    }
    let output = header::Output { check: args.check };
    for (name, generate) in all {
        if !args.names.is_empty() && !args.names.iter().any(|wanted| wanted == name) {
            continue;
        }
        match generate(&output) {
            Ok(()) => println!("{name}: the bindings match the headers"),
            Err(error)
                if args.check && matches!(error.downcast_ref(), Some(Absent::Vanished(_))) =>
            {
                println!(
                    "WARNING: {name}: NOT CHECKED, because its headers have vanished: {error:#}"
                );
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Builds this program again with bindgen in it, and hands over.
#[cfg(not(feature = "bindings"))]
pub fn run(args: Args) -> Result<()> {
    let shell = xshell::Shell::new()?;
    shell.change_dir(crate::root());
    let (cargo, check, names) = (env!("CARGO"), args.check.then_some("--check"), args.names);
    let command = xshell::cmd!(
        shell,
        "{cargo} run --quiet --package xtask --features bindings -- bindings {check...} {names...}"
    );
    Ok(command.quiet().run()?)
}
