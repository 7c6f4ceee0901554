fn main() -> gpu_compile::Result<()> {
    gpu_compile::Build::new()
        .folder("kernels")
        .typed(true)
        .compile("kernels")
}
