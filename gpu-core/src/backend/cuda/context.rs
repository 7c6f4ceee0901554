//! One device's primary context.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use cudarc::driver::sys::CUdevice;

use super::api::{Api, call};
use super::helpers::{Movers, Patcher};
use crate::backend::driver::{Calls, Raw, output, with_shared_calls};
use crate::backend::{Abilities, RawContext, RawStream};
use crate::{DeviceInfo, Result, process};

pub(super) struct Cuda {
    pub api: &'static Api,
    pub context: RawContext,
    pub info: DeviceInfo,
    pub abilities: Abilities,
    pub can_cooperate: bool,
    /// Loaded with the first library, since loading waits for the device.
    pub movers: OnceLock<Movers>,
    /// Loaded for the first resizable graph.
    pub patcher: OnceLock<Result<Patcher>>,
    /// Spare streams, on which other libraries' calls are captured.
    pub recorders: Mutex<Vec<RawStream>>,
}

/// The casts let the compiler check each row against the vendor's own table.
macro_rules! implement {
    ($(fn $name:ident($($arg:ident: $ty:ty $(=> $wrap:path)?),*) = $cuda:ident | $hip:ident;)*) => {
        impl Calls for Cuda {$(
            #[inline]
            unsafe fn $name(&self, $($arg: $ty),*) -> Result<()> {
                // SAFETY: the caller keeps the function's contract.
                unsafe { call!(self.api, $cuda($($arg as _),*)) }
            }
        )*}
    };
}

with_shared_calls!(implement);

pub(super) fn handle(api: &Api, index: u32) -> Result<CUdevice> {
    // SAFETY: the call only writes its output.
    output(0, |out| unsafe {
        call!(api, cuDeviceGet(out, index as i32))
    })
}

/// The device's primary context, retained once and for good: making it anew takes a large part of
/// a second, and other libraries may hold pointers into it.
pub(super) fn primary_context(api: &Api, index: u32) -> Result<RawContext> {
    static RETAINED: Mutex<BTreeMap<u32, RawContext>> = Mutex::new(BTreeMap::new());
    let mut retained = process::lock(&RETAINED)?;
    if let Some(context) = retained.get(&index) {
        return Ok(*context);
    }
    let device = handle(api, index)?;
    // SAFETY: the call only writes its output.
    let context = output(null_mut(), |out| unsafe {
        call!(api, cuDevicePrimaryCtxRetain(out, device))
    })?;
    Ok(*retained
        .entry(index)
        .or_insert(RawContext::from_ptr(context)))
}
