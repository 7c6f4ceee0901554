//! Runs the suites of one run, and counts what happened.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::build::{Binary, cargo};
use super::{Args, Build};
use crate::lanes::{HIP_ONLY, Run, Suite};

/// A binary that takes longer is taken to hang.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// What a lane's tests did.
#[derive(Debug, Default)]
pub struct Tally {
    /// Tests that ran to their end.
    pub passed: usize,
    /// Tests that failed. A binary that crashes counts as one.
    pub failed: usize,
    /// Each test that skipped itself, as `PACKAGE/BINARY TEST: REASON`.
    pub skipped: Vec<String>,
    /// Each suite that failed, with the way it did.
    pub failures: Vec<String>,
}

pub struct Executor<'a> {
    pub args: &'a Args,
    pub build: &'a Build,
    pub lane: &'a str,
    pub run: &'a Run,
    pub tally: &'a mut Tally,
}

impl Executor<'_> {
    pub fn suite(&mut self, suite: Suite) -> Result<()> {
        let (package, name, filters) = match suite {
            Suite::Doctests => return self.doctests(),
            Suite::Everything => (None, None, &[][..]),
            Suite::Package(package) => (Some(package), None, &[][..]),
            Suite::Test(package, name) => (Some(package), Some(name), &[][..]),
            Suite::Some(package, name, filters) => (Some(package), Some(name), filters),
        };
        let chosen = |binary: &&Binary| {
            let is_general = !HIP_ONLY.contains(&(&binary.package, &binary.name));
            package.map_or(is_general, |package| package == binary.package)
                && name.is_none_or(|name| name == binary.name)
                && (self.args.package.is_empty() || self.args.package.contains(&binary.package))
        };
        let binaries: Vec<_> = self.build.tests.iter().filter(chosen).collect();
        let mut found = 0;
        for binary in binaries {
            let mut command = command(self.run, binary);
            if self.args.filters.is_empty() {
                command.args(filters);
            }
            found += self.execute(&format!("{}/{}", binary.package, binary.name), command)?;
        }
        if found == 0 && !self.args.is_narrowed() {
            self.tally
                .failures
                .push(format!("{}: {suite:?} ran no test", self.run.label));
        }
        Ok(())
    }

    pub fn outside(&mut self, binary: &Binary, arguments: &[&str]) -> Result<()> {
        let mut command = command(self.run, binary);
        if self.args.filters.is_empty() {
            command.args(arguments);
        }
        let found = self.execute(&binary.package, command)?;
        anyhow::ensure!(
            found > 0 || self.args.is_narrowed(),
            "{} ran no test",
            binary.package
        );
        Ok(())
    }

    fn doctests(&mut self) -> Result<()> {
        if self.args.test.is_empty() {
            let mut command = cargo("test", &self.build.packages);
            command.args(["--doc", "--no-fail-fast", "--"]);
            self.execute("doctests", command)?;
        }
        Ok(())
    }

    /// Returns how many tests there were.
    fn execute(&mut self, suite: &str, mut command: Command) -> Result<usize> {
        let title = format!("{} {} {suite}", self.lane, self.run.label);
        let logs = self.build.scratch().join("logs");
        fs::create_dir_all(&logs)?;
        let stem = title.replace([' ', '/', ':'], "-");
        let (log, skips) = (
            logs.join(format!("{stem}.log")),
            logs.join(format!("{stem}.skips")),
        );
        File::create(&skips)?;
        command.args(&self.args.filters);
        command
            .env("GPU_TEST_LANE", self.lane)
            .env("GPU_TEST_SKIPS", &skips);
        command.env("GPU_CACHE", self.build.cache());
        command.envs(self.run.env.iter().cloned());

        let start = Instant::now();
        let status = finish(command, &log).with_context(|| format!("cannot run {title}"))?;
        let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        let skips = fs::read_to_string(skips)?;
        let skips: BTreeSet<_> = skips.lines().collect();
        let reported = count(&output, "passed;");
        let passed = reported.saturating_sub(skips.len());
        let failure = match status {
            None => Some(format!("still running after {} s", TIME_LIMIT.as_secs())),
            Some(status) if !status.success() => Some(status.to_string()),
            Some(_) if !output.contains("test result: ok.") => Some("exited before its end".into()),
            Some(_) => None,
        };

        let seconds = start.elapsed().as_secs_f32();
        if let Some(failure) = &failure {
            self.tally.failed += count(&output, "failed;").max(1);
            let lines = output.lines().filter(|line| !line.ends_with("... ok"));
            lines.for_each(|line| println!("{line}"));
            println!(
                "{title}: FAILED ({failure}); the whole log is {}",
                log.display()
            );
            self.tally
                .failures
                .push(format!("{} {suite}: {failure}", self.run.label));
        } else if reported > 0 {
            println!(
                "{title}: {passed} passed, {} skipped, {seconds:.1} s",
                skips.len()
            );
        }
        self.tally.passed += passed;
        let ignored = output.lines().filter_map(|line| {
            let (name, reason) = line.strip_prefix("test ")?.split_once(" ... ignored")?;
            Some(format!("{name}: ignored{reason}"))
        });
        let skipped = skips.into_iter().map(str::to_owned).chain(ignored);
        self.tally
            .skipped
            .extend(skipped.map(|skip| format!("{suite} {skip}")));
        Ok(reported + usize::from(failure.is_some()))
    }
}

/// The command that starts a binary under the run's runner.
pub fn command(run: &Run, binary: &Binary) -> Command {
    let runner = run.runner.iter().map(AsRef::as_ref);
    let words: Vec<&OsStr> = runner.chain([binary.path.as_os_str()]).collect();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(&binary.folder);
    command.env("CARGO_MANIFEST_DIR", &binary.folder);
    // Under a loader `current_exe` names the loader, so tests that start others are told how.
    command.env("GPU_TEST_BINARY", &binary.path);
    command.env("GPU_TEST_RUNNER", run.runner.join(OsStr::new("\n")));
    command
}

/// Runs `command` with its output in `log`. Returns nothing if it had to be stopped.
fn finish(mut command: Command, log: &Path) -> Result<Option<ExitStatus>> {
    let log = File::create(log)?;
    let mut child = command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let start = Instant::now();
    while start.elapsed() < TIME_LIMIT {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}

/// Adds up the numbers before `word` in the test harness's summary lines.
fn count(output: &str, word: &str) -> usize {
    let number = |line: &str| {
        let before = line.strip_prefix("test result: ")?.split_once(word)?.0;
        before.split_whitespace().last()?.parse::<usize>().ok()
    };
    output.lines().filter_map(number).sum()
}
