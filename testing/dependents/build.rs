//! Builds our own launchers with `cc`, and a kernel with `bindgen_cuda`. candle uses `cudaforge`.

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    let mut launchers = cc::Build::new();
    launchers
        .cuda(true)
        .files(["kernels/launchers.cu", "kernels/twin.cu"]);
    launchers.compile("launchers");
    let kernels = bindgen_cuda::Builder::default().kernel_paths(vec!["kernels/guarded.cu"]);
    kernels.build_ptx().expect("the kernel compiles");
}
