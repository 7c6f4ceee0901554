//! `cargo xtask test`: runs the tests on every lane that this machine can offer.

mod build;
mod execute;
mod skips;

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

pub use build::{Binary, Build, cargo_outside};
use execute::{Executor, Tally};

use crate::fetch::Absent;
use crate::lanes::{self, Lane};

/// Fetch what the lanes need, run the tests on each, and say what ran and what was skipped
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only this lane, and fail if it is absent (may be repeated)
    #[arg(long)]
    lane: Vec<String>,
    /// Fail if a lane is absent for any reason but missing hardware or a version that Debian has dropped,
    /// or if a test skips itself and xtask/skips.txt does not say so
    #[arg(long)]
    strict: bool,
    /// Build and run only this package's tests (may be repeated)
    #[arg(long, short)]
    package: Vec<String>,
    /// Build and run only this integration test (may be repeated)
    #[arg(long)]
    test: Vec<String>,
    /// Make only the runs with this label, such as `hip:1`
    #[arg(long)]
    run: Option<String>,
    /// Run this benchmark instead of the tests, in each chosen lane's first run
    #[arg(long, requires = "lane")]
    bench: Option<String>,
    /// Test name filters; options for the test harness go after `--`
    filters: Vec<String>,
}

impl Args {
    fn is_narrowed(&self) -> bool {
        !(self.package.is_empty() && self.test.is_empty() && self.filters.is_empty())
    }
}

/// What became of a lane.
struct Outcome {
    lane: &'static str,
    tally: Tally,
    ran: bool,
    absent: Vec<(String, Absent)>,
    seconds: f32,
}

pub fn run(args: Args) -> Result<()> {
    let mut lanes = lanes::all();
    let names: Vec<_> = lanes.iter().map(|lane| lane.name).collect();
    if let Some(unknown) = args
        .lane
        .iter()
        .find(|name| !names.contains(&name.as_str()))
    {
        bail!(
            "there is no lane `{unknown}`; the lanes are {}",
            names.join(", ")
        );
    }
    lanes.retain(|lane| match &args.lane[..] {
        [] => lane.is_default(args.is_narrowed()),
        named => named.iter().any(|name| name == lane.name),
    });

    let mut packages = args.package.clone();
    packages.extend(args.bench.iter().map(|_| "benches".to_owned()));
    if !packages.is_empty() {
        packages.extend(
            lanes
                .iter()
                .flat_map(|lane| lane.needs)
                .map(|&name| name.to_owned()),
        );
    }
    if let Some(name) = &args.bench {
        let build = Build::benchmark(&packages, name)?;
        return lanes
            .iter()
            .try_for_each(|lane| benchmark(lane, &args, &build));
    }
    let build = Build::new(&packages, &args.test)?;
    let outcomes: Vec<_> = lanes
        .iter()
        .map(|lane| Outcome::of(lane, &args, &build))
        .collect();

    println!();
    outcomes.iter().for_each(Outcome::print_skipped_tests);
    println!("\nLanes:");
    outcomes.iter().for_each(Outcome::print);
    let total = |count: fn(&Tally) -> usize| {
        outcomes
            .iter()
            .map(|outcome| count(&outcome.tally))
            .sum::<usize>()
    };
    let (passed, skipped) = (
        total(|tally| tally.passed),
        total(|tally| tally.skipped.len()),
    );
    println!(
        "\n{passed} passed, {} failed, {skipped} skipped",
        total(|tally| tally.failed)
    );

    let failed: Vec<_> = outcomes
        .iter()
        .filter(|outcome| outcome.fails(&args))
        .map(|outcome| outcome.lane)
        .collect();
    ensure!(
        failed.is_empty(),
        "these lanes did not pass: {}",
        failed.join(", ")
    );
    ensure!(passed + skipped > 0, "no test matched");
    Ok(())
}

fn benchmark(lane: &Lane, args: &Args, build: &Build) -> Result<()> {
    let plan = (lane.plan)(build)?;
    let run = plan
        .runs
        .iter()
        .find(|run| args.run.as_ref().is_none_or(|label| *label == run.label));
    let run = run.with_context(|| format!("{} has no such run", lane.name))?;
    for binary in &build.tests {
        let mut command = execute::command(run, binary);
        command.env("GPU_CACHE", build.cache());
        command
            .arg("--bench")
            .args(&args.filters)
            .envs(run.env.iter().cloned());
        ensure!(
            command.status()?.success(),
            "{} failed on {}",
            binary.name,
            lane.name
        );
    }
    Ok(())
}

impl Outcome {
    fn of(lane: &Lane, args: &Args, build: &Build) -> Self {
        let start = Instant::now();
        let mut outcome = Self {
            lane: lane.name,
            tally: Tally::default(),
            ran: false,
            absent: Vec::new(),
            seconds: 0.0,
        };
        match outcome
            .execute(lane, args, build)
            .map_err(anyhow::Error::downcast)
        {
            Ok(()) => {}
            Err(Ok(absent)) => outcome.absent.push((lane.name.to_owned(), absent)),
            Err(Err(error)) => outcome.tally.failures.push(format!("{error:#}")),
        }
        if args.strict {
            let skipped = outcome.tally.skipped.iter();
            let undeclared: BTreeSet<_> = skipped
                .filter_map(|it| skips::undeclared(lane.name, it))
                .collect();
            outcome.tally.failures.extend(undeclared);
        }
        outcome.seconds = start.elapsed().as_secs_f32();
        outcome
    }

    fn execute(&mut self, lane: &Lane, args: &Args, build: &Build) -> Result<()> {
        let plan = (lane.plan)(build)?;
        self.absent = plan.absent;
        for run in &plan.runs {
            if args.run.as_ref().is_some_and(|label| *label != run.label) {
                continue;
            }
            self.ran = true;
            let mut executor = Executor {
                args,
                build,
                lane: lane.name,
                run,
                tally: &mut self.tally,
            };
            run.suites
                .iter()
                .try_for_each(|&suite| executor.suite(suite))?;
            (run.outside.iter())
                .try_for_each(|(binary, filters)| executor.outside(binary, filters))?;
        }
        Ok(())
    }

    fn fails(&self, args: &Args) -> bool {
        let avoidable =
            |(_, why): &(_, Absent)| matches!(why, Absent::Machine(_) | Absent::Download(_));
        !self.tally.failures.is_empty()
            || (!self.ran && !args.lane.is_empty())
            || (args.strict && self.absent.iter().any(avoidable))
    }

    fn print_skipped_tests(&self) {
        let skipped: BTreeSet<_> = self.tally.skipped.iter().collect();
        if !skipped.is_empty() {
            println!("Tests skipped on {}:", self.lane);
            skipped.iter().for_each(|test| println!("  {test}"));
        }
    }

    fn print(&self) {
        let Self {
            lane,
            tally,
            seconds,
            ..
        } = self;
        let counts = format!(
            "{} passed, {} skipped, {seconds:.0} s",
            tally.passed,
            tally.skipped.len()
        );
        match (tally.failures.is_empty(), self.ran) {
            (false, _) => println!("  {lane:<16}FAILED   {counts}"),
            (true, true) => println!("  {lane:<16}ok       {counts}"),
            (true, false) => println!("  {lane:<16}skipped"),
        }
        for failure in &tally.failures {
            println!("      {failure}");
        }
        for (part, why) in &self.absent {
            match why {
                Absent::Vanished(_) => println!(
                    "      WARNING: {part} WAS NOT TESTED, because Debian no longer serves it: {why}"
                ),
                _ if part == lane => println!("      {why}"),
                _ => println!("      without {part}: {why}"),
            }
        }
    }
}
