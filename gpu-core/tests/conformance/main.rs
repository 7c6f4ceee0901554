//! What every device must do, written once against the public API. `GPU_DEVICE` picks the device.

/// The lane's fixture, or a skip if there is no compiler for its device.
macro_rules! fixture {
    () => {
        match crate::fixture::Fixture::new() {
            Some(fixture) => fixture,
            None => return,
        }
    };
}

/// The value, or a skip if this back end says that it cannot do that.
macro_rules! supported {
    ($result:expr) => {
        match $result {
            Err(error)
                if error.kind() == gpu_core::ErrorKind::Unsupported
                    && gpu_testkit::device().info().backend == "offload" =>
            {
                gpu_testkit::skip!("{error}")
            }
            result => result.unwrap(),
        }
    };
}

mod batches;
mod captures;
mod copies;
mod devices;
mod fixture;
mod foreign;
mod futures;
mod graphs;
mod hidden;
mod launches;
mod libraries;
mod memory;
mod model;
mod process;
mod resizing;
mod resources;
mod streams;
mod stress;
mod threads;
