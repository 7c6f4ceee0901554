//! Developer tasks. Each command has a module with its `Args` and its `run`.

mod api;
mod bindings;
mod build_kernels;
mod compare;
mod fetch;
mod lanes;
mod layers;
mod pack;
mod package;
mod systems;
mod test;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Developer tasks")]
enum Task {
    /// Run the tests on every lane that this machine can offer.
    Test(test::Args),
    /// Compile the kernels of gpu-kernels into its committed bundle.
    BuildKernels(build_kernels::Args),
    /// Generate the raw bindings from the vendors' headers, or check them.
    Bindings(bindings::Args),
    /// Time gpu-core beside the CUDA driver and cudarc, and update docs/performance.md.
    Compare(compare::Args),
    /// Pack the tests and benchmarks for a GPU machine that has no Rust.
    Pack(pack::Args),
    /// Check that the crates work from outside the checkout.
    Package(package::Args),
    /// Write the listing of the public API, or check it.
    Api(api::Args),
    /// Check that gpu-core's imports go one way.
    Layers(layers::Args),
    /// Check the crates for Windows and macOS.
    Systems(systems::Args),
}

/// The workspace's folder.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the workspace")
}

fn main() -> anyhow::Result<()> {
    std::env::set_current_dir(root())?;
    match Task::parse() {
        Task::Test(args) => test::run(args),
        Task::BuildKernels(args) => build_kernels::run(args),
        Task::Bindings(args) => bindings::run(args),
        Task::Compare(args) => compare::run(args),
        Task::Pack(args) => pack::run(args),
        Task::Package(args) => package::run(args),
        Task::Api(args) => api::run(args),
        Task::Layers(args) => layers::run(args),
        Task::Systems(args) => systems::run(args),
    }
}
