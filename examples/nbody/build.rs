fn main() -> gpu_compile::Result<()> {
    gpu_compile::Build::new()
        .file("kernels/nbody.cu")
        .typed(true)
        .compile("nbody")
}
