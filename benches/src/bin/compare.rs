//! Runs the comparison on `cuda:0`, and prints it. Given the `docs` folder, it updates that too.
//! `--decoder` and `--launches` measure only those rows.

fn main() -> anyhow::Result<()> {
    if let Some(part @ ("--decoder" | "--launches")) = std::env::args().nth(1).as_deref() {
        return benches::compare::run_part(part == "--decoder");
    }
    let report = benches::compare::run()?;
    println!("{report}");
    std::env::args_os()
        .nth(1)
        .map_or(Ok(()), |docs| report.write(docs.as_ref()))
}
