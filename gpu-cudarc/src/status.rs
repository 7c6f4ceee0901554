//! Errors that are a bare status, as callers expect, and that still say what went wrong.

use std::any::TypeId;
use std::cell::RefCell;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpu_core::{Error, ErrorKind};

/// The latest error that was turned into each status.
type Causes = Vec<((TypeId, u32), Error)>;

static ANYWHERE: Mutex<Causes> = Mutex::new(Vec::new());
thread_local!(static HERE: RefCell<Causes> = const { RefCell::new(Vec::new()) });

pub(crate) fn remember<S: 'static>(code: u32, cause: Error) {
    let key = (TypeId::of::<S>(), code);
    let note = |causes: &mut Causes| {
        causes.retain(|(known, _)| *known != key);
        causes.push((key, cause.clone()));
    };
    note(&mut lock(&ANYWHERE));
    let _ = HERE.try_with(|causes| note(&mut causes.borrow_mut()));
}

/// The status's latest cause: this thread's, or else any thread's.
pub(crate) fn cause<S: 'static>(code: u32) -> Option<Error> {
    let key = (TypeId::of::<S>(), code);
    let find = |causes: &Causes| Some(causes.iter().find(|(known, _)| *known == key)?.1.clone());
    let here = HERE.try_with(|causes| find(&causes.borrow()));
    here.ok().flatten().or_else(|| find(&lock(&ANYWHERE)))
}

/// Defines an error type around a status, which `$kind`s of gpu-core's errors are turned into.
macro_rules! status_error {
    ($name:ident($status:ty) { $($kind:pat => $code:ident,)* }) => {
        /// A status. Its text adds the cause of the latest failure that had this status.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub struct $name(pub $status);

        impl From<gpu_core::Error> for $name {
            #[cold]
            fn from(cause: gpu_core::Error) -> Self {
                use gpu_core::ErrorKind::*;
                let status = match cause.kind() {
                    $($kind => <$status>::$code,)*
                };
                $crate::status::remember::<$status>(status as u32, cause);
                Self(status)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{:?}", self.0)?;
                let cause = $crate::status::cause::<$status>(self.0 as u32);
                cause.map_or(Ok(()), |cause| write!(f, ": {cause}"))
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }

        impl std::error::Error for $name {}
    };
}

/// Defines one of a vendor's enums, with the vendor's names and numbers.
macro_rules! vendor_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $value:literal),* $(,)? }) => {
        $(#[$doc])*
        #[allow(non_camel_case_types, missing_docs)]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u32)]
        pub enum $name { $($variant = $value),* }
    };
}

pub(crate) use {status_error, vendor_enum};

#[cold]
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

#[cold]
pub(crate) fn unsupported(what: impl fmt::Display) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("gpu-cudarc does not support {what}"),
    )
}

/// No lock here guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
