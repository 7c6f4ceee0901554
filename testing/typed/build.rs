//! Builds for this CPU alone, with the default compiler. `gpu-compile`'s tests hold the other to the same text.

fn main() -> gpu_compile::Result<()> {
    let build = gpu_compile::Build::new()
        .file("kernels.cu")
        .targets([gpu_compile::Target::host()]);
    build.typed(true).compile("kernels")
}
