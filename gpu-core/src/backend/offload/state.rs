//! One of liboffload's devices, and the calls that the other parts share.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use offload_sys::*;

use super::generation::{Place, Table, call};
use super::runtime::{Platform, Runtime};
use super::status::output;
use crate::backend::{Backend, cuda};
use crate::{DeviceInfo, Error, Result, process};

pub(super) fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

pub(super) struct Offload {
    pub runtime: &'static Runtime,
    pub platform: Platform,
    pub place: Place,
    pub info: DeviceInfo,
    /// Our own back end for the same device.
    pub native: Option<Box<dyn Backend>>,
}

// SAFETY: liboffload's handles belong to no thread.
unsafe impl Send for Offload {}
// SAFETY: liboffload locks what it shares, except programs, which `Runtime::programs` guards.
unsafe impl Sync for Offload {}

impl Offload {
    pub fn table(&self) -> &'static Table {
        &self.runtime.table
    }

    pub fn native(&self, needed_for: &str) -> Result<&dyn Backend> {
        self.native
            .as_deref()
            .ok_or_else(|| Error::unsupported(needed_for))
    }

    /// Runs calls to liboffload. Some of them expect the GPU's CUDA context to be current, and the
    /// others make it so and leave it.
    #[inline]
    pub fn inside<T, F: FnOnce() -> Result<T>>(&self, work: F) -> Result<T> {
        let Some(native) = &self.native else {
            return work();
        };
        let (mut work, mut outcome) = (Some(work), None);
        let run = |work: F| match self.platform {
            Platform::Nvidia(_) => cuda::apart(work),
            _ => work(),
        };
        native.with_current(&mut || outcome = work.take().map(run))?;
        outcome.unwrap_or_else(|| Err(Error::unsupported("making the device current")))
    }

    pub unsafe fn address(&self, program: ol_program_handle_t, name: &str) -> Result<u64> {
        // SAFETY: the program is loaded, and an address is one word.
        Ok(
            unsafe { self.global_info(program, name, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS) }?
                as u64,
        )
    }

    pub unsafe fn global_info(
        &self,
        program: ol_program_handle_t,
        name: &str,
        which: ol_symbol_info_t,
    ) -> Result<usize> {
        // SAFETY: the program is loaded, and the call writes at most the one word that it is offered.
        output(0, |out| unsafe {
            let symbol = self.symbol(program, name, OL_SYMBOL_KIND_GLOBAL_VARIABLE)?;
            call!(
                &self.runtime.table,
                olGetSymbolInfo(symbol, which, size_of::<usize>(), out.cast())
            )
        })
    }

    pub unsafe fn symbol(
        &self,
        program: ol_program_handle_t,
        name: &str,
        kind: ol_symbol_kind_t,
    ) -> Result<ol_symbol_handle_t> {
        let name = CString::new(name).map_err(|_| Error::invalid("a symbol's name holds a NUL"))?;
        let _alone = process::lock(&self.runtime.programs)?;
        self.inside(|| {
            // SAFETY: the program is loaded, and the call writes its output.
            output(null_mut(), |out| unsafe {
                call!(
                    &self.runtime.table,
                    olGetSymbol(program, name.as_ptr(), kind, out)
                )
            })
        })
    }
}
