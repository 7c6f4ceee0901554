#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| gpu_compile::fuzzing::inline_ptx(text));
