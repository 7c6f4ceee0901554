//! The compiler's command line. Nothing of the user's reaches it.

use std::path::{Path, PathBuf};

use gpu_image::{Source, Target};

use crate::process::find_program;
use crate::{Error, ErrorKind, Result};

pub(super) const SCRIPT_NAME: &str = "__gpu_kernels.ld";
/// The host may write any global, even one that is declared `const`. What goes is the call with
/// which g++ would start its sanitiser.
pub(super) const SCRIPT: &str = "SECTIONS { .variables : { *(.data .data.* .rodata .rodata.*) } \
    /DISCARD/ : { *(.init_array.00099) } } INSERT AFTER .dynamic";

/// For the linker itself.
pub(super) const LINKER: [&str; 11] = [
    "-shared",
    "--eh-frame-hdr",
    "--gc-sections",
    "--build-id=none",
    "--hash-style=gnu",
    "-Bsymbolic",
    "-znorelro",
    "-znoseparate-code",
    "-znoexecstack",
    "-T",
    SCRIPT_NAME,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Gcc,
    Clang,
}

impl Family {
    /// g++ rejects a recursive `always_inline` function, and has no need of the attribute: it
    /// flattens each entry all the way down, where clang goes one call deep.
    pub(super) fn force_inline(self) -> &'static str {
        match self {
            Self::Gcc => "",
            Self::Clang => "__attribute__((always_inline))",
        }
    }
}

/// The options that preprocessing and compiling must agree on.
pub(super) fn common(family: Family, target: &Target, program: &Path) -> Result<Vec<&'static str>> {
    let unsupported = |message| Err(Error::new(ErrorKind::Unsupported, message));
    let (triple, machine): (_, &[_]) = match target.to_string().as_str() {
        "x86_64" => (
            "--target=x86_64-linux-gnu",
            &["-march=x86-64", "-fcf-protection=none"],
        ),
        "x86_64-v3" => (
            "--target=x86_64-linux-gnu",
            &["-march=x86-64-v3", "-fcf-protection=none"],
        ),
        "aarch64" => (
            "--target=aarch64-linux-gnu",
            &["-march=armv8-a", "-mno-outline-atomics"],
        ),
        _ => return unsupported(format!("{target} is not a CPU target")),
    };
    let mut options = vec!["-nostdinc", "-O3", "-w", "-fPIC", "-fsigned-char"];
    options.extend([
        "-fno-exceptions",
        "-fno-rtti",
        "-fno-math-errno",
        "-fdiagnostics-color=never",
    ]);
    options.extend(machine);
    let native = cfg!(target_os = "linux") && triple.contains(std::env::consts::ARCH);
    // The compiler would quote rewritten lines. The user's own are added to its log afterwards.
    match family {
        Family::Clang => options.extend([triple, "-ferror-limit=200", "-fno-caret-diagnostics"]),
        Family::Gcc => options.extend(["-fmax-errors=200", "-fno-diagnostics-show-caret"]),
    }
    if !native && (family == Family::Gcc || lld(program).is_none()) {
        let message = format!(
            "{} cannot build for {target} on this machine: install clang and lld",
            program.display()
        );
        return Err(Error::new(ErrorKind::NoCompiler, message));
    }
    Ok(options)
}

/// The options that turn rewritten C++ into a shared object.
pub(super) fn link(family: Family, source: &Source) -> Vec<&'static str> {
    let mut options = vec![
        "-shared",
        "-nostdlib",
        "-fvisibility=hidden",
        "-fno-plt",
        // Device code casts between pointer types freely, for wide loads above all.
        "-fno-strict-aliasing",
        "-fno-trapping-math",
        "-fno-builtin-printf",
        "-fno-threadsafe-statics",
        "-fno-stack-protector",
        "-fno-asynchronous-unwind-tables",
        "-fno-unwind-tables",
        "-fno-ident",
        // A large frame must hit its stack's guard page, not jump over it.
        "-fstack-clash-protection",
        // What no kernel reaches may use anything, defined or not.
        "-ffunction-sections",
        "-fdata-sections",
    ];
    // Without fusing, a kernel gives the same bits under both compilers and on every CPU target.
    let fuses = source.is_fast_math() || source.defines().any(|(name, _)| name == "GPU_FUSE");
    options.push(match fuses {
        true => "-ffp-contract=fast",
        false => "-ffp-contract=off",
    });
    options.extend(source.is_fast_math().then_some("-freciprocal-math"));
    match family {
        Family::Gcc => options.extend([
            super::edges::CHECKS,
            "-fpermissive",
            "-Wno-narrowing",
            "-fno-gnu-unique",
            "-fno-ipa-icf",
            // Lets an empty destructor of a global vanish.
            "-fno-use-cxa-atexit",
            "-lgcc",
        ]),
        Family::Clang => {
            // NVIDIA's compiler only warns of these.
            options.extend(["-Wno-c++11-narrowing", "-Wno-register", "-Wno-return-type"]);
        }
    }
    // Never thread-local descriptors, which some builds of g++ default to. Before glibc 2.40 their slow
    // path destroys vector registers, and once a library has been unloaded any access can take it.
    if family == Family::Gcc && cfg!(target_arch = "x86_64") {
        options.push("-mtls-dialect=gnu");
    }
    options.push("-fuse-ld=bfd");
    options.extend(LINKER.iter().flat_map(|&option| ["-Xlinker", option]));
    options
}

/// The lld beside this clang, or else on the path.
pub(super) fn lld(clang: &Path) -> Option<PathBuf> {
    let beside = clang
        .canonicalize()
        .map(|real| real.with_file_name("ld.lld"));
    (beside.ok().filter(|lld| lld.is_file())).or_else(|| find_program(&["ld.lld"]))
}
