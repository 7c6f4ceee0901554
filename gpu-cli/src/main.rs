//! The `gpu` command.

mod build;
mod devices;
mod inspect;
mod progress;
mod report;
mod selftest;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use serde_json::json;

use report::{Report, note};

/// Lists devices, inspects and builds kernel images, and tests this machine.
#[derive(Parser)]
#[command(name = "gpu", version)]
struct Cli {
    /// Print one JSON object instead of text, on failure too
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the devices, and say why each absent back end is absent
    Devices,
    /// Show the targets, kernels, signatures and globals of an image or a bundle
    Inspect(inspect::Args),
    /// Compile CUDA or HIP C++ into one bundle for many targets
    Build(build::Args),
    /// Check results on every device, and print a report to send in
    Selftest(selftest::Args),
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|word| word == "--json") {
            print(&Report::failure(error.to_string().trim_end()), true);
        }
        error.exit()
    });
    let report = match cli.command {
        Command::Devices => Ok(devices::run()),
        Command::Inspect(args) => inspect::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Selftest(args) => selftest::run(&args),
    };
    let report = report.unwrap_or_else(|error| Report::failure(format!("{error:#}")));
    if let Some(error) = &report.error {
        note(format_args!("error: {error}"));
    }
    if print(&report, cli.json) && report.error.is_none() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Returns whether the reader got all that it wanted.
fn print(report: &Report, as_json: bool) -> bool {
    let mut out = io::stdout().lock();
    let written = if as_json {
        let mut object = report.json.clone();
        object["ok"] = json!(report.error.is_none());
        object["error"] = json!(report.error);
        writeln!(out, "{object:#}")
    } else {
        out.write_all(report.text.as_bytes())
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(format_args!("error: cannot write the output: {error}"));
            false
        }
        _ => true,
    }
}
