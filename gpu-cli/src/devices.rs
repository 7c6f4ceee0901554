//! `gpu devices`

use gpu_core::Device;
use serde_json::{Value, json};

use crate::report::{Report, count, size};

/// Each back end, in order of preference, with what gives it a device.
#[cfg(not(target_os = "linux"))]
const BACKENDS: [(&str, &str); 4] = [
    (
        "cuda",
        "on Windows, install NVIDIA's driver for CUDA 12 or 13 (no toolkit is needed)",
    ),
    (
        "hip",
        "on Windows, install AMD's driver with HIP 6 or 7; HIP_PATH or GPU_HIP_LIBRARY says where it is",
    ),
    ("offload", "use Linux, or WSL"),
    ("cpu", "use Linux, or WSL"),
];
#[cfg(target_os = "linux")]
const BACKENDS: [(&str, &str); 4] = [
    (
        "cuda",
        "install NVIDIA's driver for CUDA 12 or 13 (no toolkit is needed), or set GPU_CUDA_LIBRARY to its libcuda.so.1",
    ),
    (
        "hip",
        "install the HIP runtime of ROCm 6 or 7 and get access to /dev/kfd (the group `render`); ROCM_PATH or GPU_HIP_LIBRARY says where it is",
    ),
    (
        "offload",
        "install LLVM's liboffload 22, 23 or 24 and the GPU's own driver, or set GPU_OFFLOAD_LIBRARY to libLLVMOffload.so",
    ),
    ("cpu", "use Linux on x86-64 or AArch64"),
];

/// A back end that has no device.
pub struct Absent {
    backend: &'static str,
    /// What was tried.
    reason: String,
    fix: &'static str,
}

impl Absent {
    pub fn json(&self) -> Value {
        json!({ "backend": self.backend, "reason": self.reason, "fix": self.fix })
    }

    pub fn describe(&self, report: &mut Report) {
        report.line(0, format_args!("{}: absent", self.backend));
        report.line(4, &self.reason);
        report.line(4, format_args!("To get it: {}.", self.fix));
    }
}

/// The names of all devices, none of which is opened, and the back ends that have none.
pub fn discover() -> (Vec<String>, Vec<Absent>) {
    let (mut names, mut absent) = (Vec::new(), Vec::new());
    for (backend, fix) in BACKENDS {
        match Device::count(backend) {
            Ok(count) => names.extend((0..count).map(|index| format!("{backend}:{index}"))),
            Err(error) => absent.push(Absent {
                backend,
                reason: error.to_string(),
                fix,
            }),
        }
    }
    (names, absent)
}

pub fn name(device: &Device) -> String {
    format!("{}:{}", device.info().backend, device.info().index)
}

pub fn json(device: &Device) -> Value {
    let (info, limits) = (device.info(), device.info().limits);
    json!({
        "device": name(device),
        "name": info.name,
        "target": info.target.to_string(),
        "runtime": info.runtime,
        "memory_bytes": info.memory_bytes,
        "free_bytes": device.free_memory().ok(),
        "compute_units": info.compute_units,
        "warp_size": info.warp_size,
        "limits": {
            "threads_per_block": limits.threads_per_block,
            "block": limits.block,
            "grid": limits.grid,
            "shared_bytes": limits.shared_bytes,
        },
    })
}

/// One line on what the device is.
pub fn summary(device: &Device) -> String {
    let info = device.info();
    let units = count(info.compute_units as usize, "compute unit");
    format!(
        "{}, {}, {}, {units}, {}",
        info.name,
        info.target,
        size(info.memory_bytes),
        info.runtime
    )
}

pub fn run() -> Report {
    let (names, absent) = discover();
    let best = Device::best();
    let mut report = Report::new(json!({
        "default": best.as_ref().ok().map(name),
        "absent": absent.iter().map(Absent::json).collect::<Value>(),
    }));
    let mut devices = Vec::new();
    for name in names {
        match Device::open(&name) {
            Ok(device) => {
                let mark = if best.as_ref().is_ok_and(|best| *best == device) {
                    " (default)"
                } else {
                    ""
                };
                report.line(0, format_args!("{name}{mark}: {}", summary(&device)));
                devices.push(json(&device));
            }
            Err(error) => {
                report.line(0, format_args!("{name}: does not open"));
                report.line(4, &error);
                report.error = Some(format!("{name} does not open"));
                devices.push(json!({ "device": name, "error": error.to_string() }));
            }
        }
    }
    for backend in absent {
        report.line(0, "");
        backend.describe(&mut report);
    }
    report.json["devices"] = devices.into();
    report.error = best.err().map(|error| error.to_string()).or(report.error);
    report
}
