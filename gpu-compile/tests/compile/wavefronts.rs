//! What AMD's code shows of waits and branches. The HSA stand-in runs CPU builds, so no lane can execute it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use gpu_compile::{Compiler, Source};
use gpu_testkit::{skip, succeeds};

use crate::gpus::with_each_gpu;
use crate::write;

#[test]
fn only_kernels_that_wait_get_a_wavefront_for_each_warp() {
    let source = Source::new(
        "__device__ __noinline__ bool try_lock(int* p) { return !atomicExch(p, 1); }
        __global__ void waits_for_lock(int* p) { while (atomicCAS(p + blockIdx.x, 0, 1)) {} p[9]++; atomicExch(p, 0); }
        __global__ void waits_in_helper(int* p) { for (;;) if (try_lock(p)) break; }
        __global__ void __launch_bounds__(96) waits_for_flag(volatile int* p, int n) {
            for (int i = 0; i < n; ++i) while (p[i] != threadIdx.y) {}
        }
        __global__ void waits_for_semaphore(int* p) { while (atomicSub(p, 1) <= 0) atomicAdd(p, 1); }
        __global__ void retries(unsigned* p, int n) {
            for (int i = 0; i < n; ++i) {
                unsigned old = *(volatile unsigned*)p, expected;
                do old = atomicCAS(p, expected = old, old * 3); while (old != expected);
                atomicMax((float*)p + 1, 2.f), atomicInc(p + 2, 7);
            }
        }
        __global__ void draws(int* p, int n) { for (int i; (i = atomicAdd(p, 1)) < n;) p[i + 1] = i; }
        __global__ void probes(int* p, int key) { for (int at = key; atomicCAS(p + at, 0, key); at = (at + 1) % 64) {} }
        __global__ void folds(volatile int* p) { for (int by = 16; by; by /= 2) p[threadIdx.x] += p[threadIdx.x + by]; }
        __global__ void crosses(int* p) { while (!atomicOr(p, 0)) {} p[1] = __shfl(p[threadIdx.x], 40, 64); }",
    );
    with_each_gpu(|compiler, target| {
        for kernel in compiler.compile(&source).unwrap().kernels() {
            let waits = kernel.name().starts_with("waits") && target.to_string() == "gfx942";
            let threads = if kernel.name() == "waits_for_flag" {
                192
            } else {
                1024
            };
            let spread = kernel.spread().map(|spread| spread.max_threads());
            assert_eq!(
                spread,
                waits.then_some(Some(threads)),
                "{} for {target}",
                kernel.name()
            );
        }
    });
}

/// What clang's back end makes of the source for gfx942: its assembly, and its IR once branches are nested.
fn back_end(text: &str) -> Option<[String; 2]> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH")?));
    let find = |name: String| {
        folders
            .iter()
            .find_map(|it| it.join(&name).canonicalize().ok())
    };
    let clang = (17..=40).rev().find_map(|it| find(format!("clang-{it}")))?;
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    symlink(&clang, here.join("real")).unwrap();
    symlink(
        clang.with_file_name("ld.lld").canonicalize().ok()?,
        here.join("ld.lld"),
    )
    .unwrap();
    let script = r#"#!/bin/sh
        real=$(readlink "${0%/*}/real")
        case "$*" in *"-disable-llvm-passes -w __gpu_main.ll"*)
            "$real" "$@" -S -mllvm -print-before=si-annotate-control-flow 2>"${0%/*}/code.ll"
            cp __gpu_output "${0%/*}/code.s"
        esac
        exec "$real" "$@""#;
    // A file that this process wrote may still be open in another test's child, and then cannot run.
    let spy = here.join("clang");
    succeeds(
        Command::new("install")
            .arg(write(here, "script", script))
            .arg(&spy),
    );
    let compiler = Compiler::new("gfx942".parse().unwrap()).clang(spy);
    compiler.compile(&Source::new(text)).unwrap();
    Some(["code.s", "code.ll"].map(|name| fs::read_to_string(here.join(name)).unwrap()))
}

/// LLVM 22 hoists these to just before the branch, and then gives some lanes another arm's value.
#[test]
fn a_value_that_costs_nothing_stays_in_its_arm_of_a_switch() {
    once_is_enough!();
    for (arm, instruction) in [
        ("f = -f", "fneg"),
        ("f = fabsf(f)", "@llvm.fabs"),
        ("w = t", "zext "),
    ] {
        let text = format!(
            "__global__ void k(int* p, float* x, unsigned long long* y) {{
                unsigned t = p[threadIdx.x]; float f = x[1]; auto w = y[1];
                switch (t) {{ case 0: case 3: {arm}; break; case 1: atomicAdd(p, 1); default: atomicAdd(p, 2); }}
                x[0] = f, y[0] = w;
            }}"
        );
        let Some([_, code]) = back_end(&text) else {
            skip!("it needs clang 17 or later, with lld")
        };
        let (_, after) = code.rsplit_once(instruction).expect(&code);
        let branch = after.lines().find(|line| line.starts_with("  br "));
        assert!(
            branch.is_some_and(|it| it.starts_with("  br label")),
            "{arm}\n{code}"
        );
    }
}

/// A lane that leaves a loop stands still until all have, so what frees the others cannot come after it.
#[test]
fn a_lane_frees_those_that_wait_for_it_before_it_leaves_their_loop() {
    once_is_enough!();
    let prelude = "#include <cuda_fp16.h>
        #define TAKE(p) while (atomicCAS(p, 0, 1)) {}
        __device__ __noinline__ void take(int* p) { TAKE(p) }
        __device__ __noinline__ void give(int* p) { atomicExch(p, 0); }
        struct Pair { double a; float4 b; };
        __device__ __noinline__ Pair make(int x) { return {x * .5, {1, 2, 3, float(x)}}; }\n";
    let freeing = [
        "TAKE(p) p[1]++; atomicExch(p, 0);",
        "take(p); p[1]++; give(p);",
        "for (int i = 0; i < t;) if (((volatile int*)p)[i]) p[99 + i++] = t; atomicExch(p + t, 1);",
        "auto lock = [&] { again: if (atomicOr(p, 1)) goto again; }; lock(); atomicExch(p, 0);",
        "if (t) while (!*(volatile int*)p) {} else atomicExch(p, __activemask());",
        "__shared__ int s; s = 0; __syncthreads(); TAKE(&s) int x = atomicExch(&s, 0); __syncthreads(); p[t] = x;",
        "int x = __shfl_sync(~0u, t, 1);
         for (;;) { while (*(volatile int*)p) {} if (!atomicOr(p, 1)) break; }
         p[1] += x; atomicExch(p, 0);",
        "switch (t) { case 1: case 5: case 9: TAKE(p) case 3: case 7: atomicExch(p, 0); break; case 4: return; } p[t] = 1;",
        "TAKE(p) Pair a = make(p[1]); __half2 h = ((__half2*)p)[2]; bool b = p[3]; int* q = ((int**)p)[2];
         TAKE(q) atomicExch(q, 0); atomicExch(p, 0); __syncwarp();
         *(Pair*)q = a; ((__half2*)p)[t] = b ? h : h + h;",
    ];
    // No lane waits for one of these writes, so the lanes stay together as they were.
    let unchanged = [
        "if (t == 0) TAKE(p) __syncthreads(); atomicExch(p, 0);",
        "if (t == 0) TAKE(p) __syncwarp(); atomicExch(p, 0);",
        "__shared__ int s; TAKE(p) int x = atomicExch(&s, t); __syncthreads(); p[1] = s + x;",
        "volatile int* v = p; while (v[t] < t) v[t] += 3; atomicExch(p, 0);",
        "for (int i = 0; i < t; ++i) if (*(volatile int*)p) p[i + 1] = i; atomicExch(p, 0);",
    ];
    let bodies = || freeing.iter().chain(&unchanged).enumerate();
    let kernels = bodies().map(|(index, body)| {
        format!("extern \"C\" __global__ void k{index}(int* p) {{ int t = threadIdx.x; {body} }}\n")
    });
    let Some([assembly, _]) = back_end(&(prelude.to_owned() + &String::from_iter(kernels))) else {
        skip!("it needs clang 17 or later, with lld")
    };
    let functions = assembly.split("; -- Begin function ").skip(1);
    let functions = BTreeMap::from_iter(functions.filter_map(|it| it.split_once('\n')));
    for (index, body) in bodies() {
        for form in ["", ".spread"] {
            let code = functions[&*format!("k{index}{form}")];
            // clang notes the loops around each block.
            let blocks = Vec::from_iter(code.split("\n.LBB").flat_map(|it| it.split("\n; %bb.")));
            let last = |words: &[&str]| {
                let has_one = |block: &&str| words.iter().any(|word| block.contains(word));
                blocks.iter().rposition(has_one).unwrap()
            };
            let is_in_time = last(&["_atomic_swap", "ds_wrxchg"]) <= last(&["Loop"]);
            assert_eq!(is_in_time, index < freeing.len(), "{body}\n{code}");
        }
    }
}
