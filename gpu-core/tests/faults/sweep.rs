//! Makes each driver call fail in turn. The stand-in aborts on a double free, a stale handle, or
//! freeing what is in flight, and the harness reports a hang.

use gpu_compile::Build;
use gpu_core::{Device, ErrorKind, Source};

use crate::program::{self, Part};
use crate::support::{SOURCE, Standin, works};

const OUT_OF_MEMORY: i32 = 2;
const ILLEGAL_ADDRESS: i32 = 700;
const UNKNOWN: i32 = 999;

const START: &str = "SWEEP_START";
const RESUME: &str = "resume at call ";

/// `expected` are driver functions that the part must reach, so that it cannot quietly stop testing them.
fn sweep(part: Part, expected: &[&str]) {
    if let Ok(start) = std::env::var(START) {
        let (code, call) = start.split_once(' ').unwrap();
        return sweep_from(part, expected, code.parse().unwrap(), call.parse().unwrap());
    }
    for code in [UNKNOWN, OUT_OF_MEMORY, ILLEGAL_ADDRESS] {
        let (mut next, mut reported) = (Some("1".to_owned()), 0);
        while let Some(call) = next {
            let mut child = gpu_testkit::child().unwrap();
            // A lost device keeps its memory, and the sweep loses hundreds.
            child.env("GPU_STANDIN_MEMORY", (1u64 << 36).to_string());
            let output = gpu_testkit::succeeds(child.env(START, format!("{code} {call}")));
            reported += output.matches(" was reported").count();
            next = output
                .lines()
                .find_map(|line| line.strip_prefix(RESUME))
                .map(str::to_owned);
        }
        assert!(reported > 0, "status {code} never came back as an error");
    }
}

/// Fails one call in each run of the program. A kernel's fault, as on hardware, fails all later ones too.
fn sweep_from(part: Part, expected: &[&str], code: i32, first: u64) {
    let build = Build::new().source(Source::new(SOURCE)).targets(["sm_80"]);
    let (bundle, standin) = (build.bundle().unwrap().to_bytes(), Standin::open());
    let run = |rule: &str| {
        standin.fail(rule);
        let before = standin.calls(None);
        let errors = program::run("cuda:0", &bundle, &[part, program::aftermath]);
        standin.fail("");
        (errors, standin.calls(None) - before)
    };

    let (errors, _) = run("");
    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(standin.live_blocks(), 0, "a run without faults leaks");
    for function in expected {
        assert!(
            standin.calls(Some(function)) > 0,
            "{function} was never called"
        );
    }

    let fatal = code == ILLEGAL_ADDRESS;
    for call in first.. {
        // What leaks from a lost device can keep it open, and then only a new process starts afresh.
        if fatal && Device::open("cuda:0").unwrap().free_memory().is_err() {
            return println!("{RESUME}{call}");
        }
        let rule = format!("{call}{}={code}", if fatal { "+" } else { "" });
        println!("failing {rule}");
        let (errors, calls) = run(&rule);
        if calls < call {
            return assert!(errors.is_empty(), "an earlier fault lingers: {errors:?}");
        }
        for error in &errors {
            assert_eq!(
                (error.code(), error.is_fatal()),
                (Some(code.into()), fatal),
                "{error:?}"
            );
            println!("{} was reported", error.call().unwrap());
        }
    }
}

macro_rules! sweeps {
    ($($test:ident: $part:ident reaches $($function:ident)*;)*) => {$(
        #[test]
        fn $test() {
            needs_standin!();
            sweep(program::$part, &[$(stringify!($function)),*]);
        }
    )*};
}

sweeps! {
    any_call_may_fail_in_launches: launches reaches cuLaunchKernel cuMemsetD8Async cuFuncSetAttribute;
    any_call_may_fail_with_globals: globals reaches cuModuleGetGlobal_v2 cuModuleUnload;
    any_call_may_fail_across_streams: streams reaches cuStreamWaitEvent cuEventElapsedTime;
    any_call_may_fail_in_large_copies: large_copies reaches cuMemHostAlloc cuMemcpyAsync;
    any_call_may_fail_with_host_memory: host_memory reaches cuMemAllocManaged cuMemHostUnregister;
    any_call_may_fail_in_graphs: graphs reaches cuGraphAddDependencies cuGraphLaunch cuGraphExecDestroy;
    any_call_may_fail_in_batches: batches reaches cuGraphExecKernelNodeSetParams_v2;
    any_call_may_fail_in_resized_batches: resized_batches reaches cuGraphKernelNodeSetAttribute cuGraphUpload;
    any_call_may_fail_in_futures: futures_and_foreign_work reaches cuStreamAddCallback;
    any_call_may_fail_across_devices: second_device reaches cuCtxEnablePeerAccess;
}

/// These calls happen once in a process, so each fault needs a new one.
#[test]
fn any_call_may_fail_at_start_up() {
    needs_standin!();
    for function in [
        "cuDriverGetVersion",
        "cuInit",
        "cuDeviceGetCount",
        "cuDevicePrimaryCtxRetain",
    ] {
        let Some(mut child) = gpu_testkit::child() else {
            break;
        };
        gpu_testkit::succeeds(child.env("GPU_STANDIN_FAIL", format!("{function}#1={UNKNOWN}")));
    }
    let Ok(rule) = std::env::var("GPU_STANDIN_FAIL") else {
        return;
    };
    let error = Device::open("cuda:0").unwrap_err();
    let function = rule.split('#').next().unwrap();
    assert!(
        error
            .to_string()
            .contains(&format!("{function} returned {UNKNOWN}")),
        "{error}"
    );
    match Device::open("cuda:0") {
        Ok(device) => works(&device),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NoDevice),
    }
}
