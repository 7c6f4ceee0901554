//! A stand-in for `libcuda.so.1`, on which real liboffload and our CUDA back end run with no GPU.
//!
//! It is as awkward as the driver's documentation allows. Work runs late, on a thread for each
//! stream. Copies of ordinary memory are asynchronous too. Freeing waits for nothing. A stale handle,
//! or freeing what queued work uses, aborts the process.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `GPU_STANDIN_GPUS` | Each GPU's architecture | `sm_80,sm_80` |
//! | `GPU_STANDIN_DRIVER` | The driver's CUDA version | `13000` |
//! | `GPU_STANDIN_MEMORY` | Each GPU's memory, in bytes | 1 GiB |
//! | `GPU_STANDIN_SHARES_MANAGED` | Whether it says that the host may touch managed memory while kernels run | `1` |
//! | `GPU_STANDIN_DEVICE_UPDATES` | Whether a kernel succeeds in changing a graph's node | `1` |
//!
//! [`standin_executor`] has the variables for fault injection and for finding kernels.

/// Exports driver functions. Each body gives a [`Status`](abi::Status).
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> i32 {
            $crate::abi::call(stringify!($name), || $body)
        }
    )*};
}

mod abi;
mod capture;
mod context;
mod device;
mod event;
mod graph;
mod launch;
mod memory;
mod module;
mod stream;
mod updatable;

standin_executor::export_control!();
