//! Statements that cannot be translated, which are errors only where a kernel reaches them.
//!
//! Each becomes a call to an undefined function of its own. Those that are still wanted after
//! optimising and linking are the errors.

use std::fmt::Write;

use crate::ir::Machine;
use crate::{Error, ErrorKind, Result};

const FUNCTION: &str = "__gpu_inline_ptx_";

/// Each statement's line of an error log.
#[derive(Default)]
pub(crate) struct Refusals(Vec<String>);

impl Refusals {
    /// Gives the call that stands for the statement.
    pub(super) fn add(&mut self, (file, line): (&str, usize), reason: &str) -> String {
        self.0.push(format!("{file}:{line}: error: {reason}\n"));
        format!("::{FUNCTION}{}();", self.0.len() - 1)
    }

    pub(super) fn declarations(&self, machine: Machine) -> String {
        // hiprtc would leave an undefined function for the loader to find.
        let attributes = match machine {
            Machine::Cpu => "",
            _ => "__attribute__((device, error(\"inline PTX\")))",
        };
        (0..self.0.len()).fold(String::new(), |mut text, index| {
            let _ = write!(text, "extern \"C\" {attributes} void {FUNCTION}{index}(); ");
            text
        })
    }

    /// Fails if `missing`, a compiler's log or a list of symbols, names a statement's function.
    pub(crate) fn check(&self, missing: &str) -> Result<()> {
        let indexes = missing.split(FUNCTION).skip(1).filter_map(|rest| {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
            digits.parse::<usize>().ok()
        });
        let mut reached: Vec<_> = indexes.filter(|&index| index < self.0.len()).collect();
        reached.sort_unstable();
        let mut log: Vec<_> = reached.iter().map(|&index| &*self.0[index]).collect();
        log.dedup();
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
