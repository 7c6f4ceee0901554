//! Statements that cannot be translated, which are errors only where a kernel reaches them.
//!
//! Each becomes a call to an undefined function of its own. Those that are still wanted after
//! optimising and linking are the errors.

use std::collections::HashSet;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::ir::Machine;
use crate::link::Object;
use crate::{Error, ErrorKind, Result};

const FUNCTION: &str = "__gpu_inline_ptx_";

/// Each statement's line of an error log.
#[derive(Default, Clone, PartialEq)]
pub(crate) struct Refusals(Vec<String>);

/// Tells a statement's function from those of other statements, in any source of a link.
fn number(entry: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(entry)
}

impl Refusals {
    /// Gives the call that stands for the statement.
    pub(super) fn add(&mut self, (file, line): (&str, usize), reason: &str) -> String {
        let entry = format!("{file}:{line}: error: {reason}\n");
        let call = format!("::{FUNCTION}{}();", number(&entry));
        self.0.push(entry);
        call
    }

    /// These, and those of the sources that are linked with theirs.
    pub(crate) fn and(mut self, objects: &[Object]) -> Self {
        self.0
            .extend(objects.iter().flat_map(|object| object.refusals.0.clone()));
        self
    }

    pub(super) fn declarations(&self, machine: Machine) -> String {
        // hiprtc would leave an undefined function for the loader to find.
        let attributes = match machine {
            Machine::Cpu => "",
            _ => "__attribute__((device, error(\"inline PTX\")))",
        };
        self.0.iter().fold(String::new(), |mut text, entry| {
            let _ = write!(
                text,
                "extern \"C\" {attributes} void {FUNCTION}{}(); ",
                number(entry)
            );
            text
        })
    }

    /// Fails if `missing`, a compiler's log or a list of symbols, names a statement's function.
    pub(crate) fn check(&self, missing: &str) -> Result<()> {
        let numbers = missing.split(FUNCTION).skip(1).filter_map(|rest| {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
            digits.parse().ok()
        });
        let mut reached: HashSet<u64> = numbers.collect();
        let entries = self.0.iter().map(String::as_str);
        let log: Vec<_> = entries
            .filter(|entry| reached.remove(&number(entry)))
            .collect();
        if log.is_empty() {
            return Ok(());
        }
        let message = "a kernel reaches inline PTX that runs only on NVIDIA GPUs: \
            guard it with `#ifdef GPU_TARGET_NVIDIA`";
        Err(Error::new(ErrorKind::Compile, message).with_log(log.concat()))
    }

    /// A compiler's error, in the statements' own words if it is about them.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let log = error.log().unwrap_or_default().lines();
        let calls: String = log.filter(|line| line.contains("call to ")).collect();
        self.check(&calls).err().unwrap_or(error)
    }
}
