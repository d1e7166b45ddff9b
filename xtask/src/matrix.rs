//! Runs one suite on each Burn backend, and prints a table of the results.

use std::process::Command;

use anyhow::{Context, ensure};

use crate::shell::{self, cargo};

const BACKENDS: [&str; 3] = ["ndarray", "flex", "wgpu"];
/// What decode-burn adds to the name of an adapter that runs on the CPU.
const SOFTWARE: &str = "a software driver";
/// Between them these have every kind of norm, bias, gate and block.
const IN_GPU_FORM: [&str; 3] = [
    "matrix::fused_wgpu::the_tiny_checkpoints_run_fused_and_give_the_oracles_logits",
    "matrix::fused_wgpu::families::every_family_gives_the_answers_of_transformers",
    "matrix::fused_wgpu::quantised::experts_in_mixed_blocks_stay_small_and_give_the_oracles_logits",
];

#[derive(Debug, PartialEq)]
enum Outcome {
    Passed { tests: usize },
    Failed,
    Skipped { reason: String },
}

#[derive(Debug)]
struct Row {
    backend: &'static str,
    adapter: String,
    outcome: Outcome,
}

/// Fails if a backend fails, or with `require_all` if one cannot start.
///
/// `packages` is cargo's words for what to build. Cargo merges features across the packages that it is given, so only
/// the words of an earlier build save compiling Burn again.
pub fn run(packages: &str, require_all: bool) -> anyhow::Result<()> {
    let suite = format!("test {packages} --test workspace");
    shell::run(cargo(&suite).arg("--no-run"))?;
    let mut rows =
        BACKENDS.into_iter().map(|backend| run_backend(&suite, backend)).collect::<anyhow::Result<Vec<_>>>()?;
    if rows.iter().any(|row| row.adapter.contains(SOFTWARE)) {
        rows.push(run_gpu_form(&suite)?);
    }
    print!("{}", table(&rows));
    verdict(&rows, require_all)
}

/// Runs the command's own test of wgpu, if that backend can start.
pub fn test_command_on_wgpu(packages: &str) -> anyhow::Result<()> {
    let probe = run_tests(&format!("test {packages} --test workspace"), "matrix::wgpu::adapter --exact --nocapture")?;
    if after(&probe.unwrap_or_default(), "adapter: ").is_some() {
        shell::run(&mut cargo(&format!("test {packages} --test cli -- --ignored wgpu::")))?;
    }
    Ok(())
}

fn run_tests(suite: &str, words: &str) -> anyhow::Result<Option<String>> {
    report_of(&mut tests(suite, words))
}

fn tests(suite: &str, words: &str) -> Command {
    cargo(&format!("{suite} --quiet -- {words}"))
}

/// Runs some of the suite, and returns its report if it passed. Otherwise it shows the report.
fn report_of(tests: &mut Command) -> anyhow::Result<Option<String>> {
    let output = tests.output().context("cannot start cargo")?;
    let report = String::from_utf8_lossy(&output.stdout).into_owned();
    if !output.status.success() {
        eprintln!("{report}{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(output.status.success().then_some(report))
}

/// Each backend has processes of its own, so that a driver that crashes fails only its row.
fn run_backend(suite: &str, backend: &'static str) -> anyhow::Result<Row> {
    eprintln!("testing {backend}");
    let probe = run_tests(suite, &format!("matrix::{backend}::adapter --exact --nocapture"))?.unwrap_or_default();
    let Some(adapter) = after(&probe, "adapter: ") else {
        let skipped = |reason: &str| Outcome::Skipped { reason: reason.into() };
        let outcome = after(&probe, "cannot start: ").map_or(Outcome::Failed, skipped);
        return Ok(Row { backend, adapter: "none".into(), outcome });
    };
    // Threads that share a wgpu device spin while they wait for it, which only slows it down.
    let threads = if backend == "wgpu" { "--test-threads=1" } else { "" };
    let report = run_tests(suite, &format!("{backend}:: {threads}"))?.unwrap_or_default();
    Ok(Row { backend, adapter: adapter.into(), outcome: outcome(&report) })
}

/// A software driver gets kernels in a form of its own, so this runs the tiny models again in that of a GPU.
fn run_gpu_form(suite: &str) -> anyhow::Result<Row> {
    eprintln!("testing wgpu in a GPU's form");
    let mut models = tests(suite, &format!("{} --exact --test-threads=1", IN_GPU_FORM.join(" ")));
    let report = report_of(models.env("DECODE_GPU_FORM", "1"))?.unwrap_or_default();
    let all = Outcome::Passed { tests: IN_GPU_FORM.len() };
    let outcome = if outcome(&report) == all { all } else { Outcome::Failed };
    Ok(Row { backend: "wgpu", adapter: "the same, with a GPU's kernels".into(), outcome })
}

/// The rest of the first line that starts with `prefix`.
fn after<'a>(report: &'a str, prefix: &str) -> Option<&'a str> {
    report.lines().find_map(|line| line.strip_prefix(prefix))
}

fn outcome(report: &str) -> Outcome {
    match after(report, "test result: ok. ").and_then(|rest| rest.split(' ').next()?.parse().ok()) {
        Some(tests @ 1..) => Outcome::Passed { tests },
        _ => Outcome::Failed,
    }
}

fn table(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| row.adapter.chars().count()).fold("adapter".len(), usize::max);
    let line = |backend: &str, adapter: &str, result: &str| format!("{backend:7}  {adapter:width$}  {result}\n");
    let result = |row: &Row| match &row.outcome {
        Outcome::Passed { tests } => format!("passed ({tests} tests)"),
        Outcome::Failed => "FAILED".into(),
        Outcome::Skipped { reason } => format!("skipped: {reason}"),
    };
    let body = rows.iter().map(|row| line(row.backend, &row.adapter, &result(row)));
    std::iter::once(line("backend", "adapter", "result")).chain(body).collect()
}

fn verdict(rows: &[Row], require_all: bool) -> anyhow::Result<()> {
    for Row { backend, outcome, .. } in rows {
        ensure!(*outcome != Outcome::Failed, "the suite failed on {backend}");
        if let Outcome::Skipped { reason } = outcome {
            ensure!(!require_all, "--require-all is set and {backend} cannot start: {reason}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backend_passes_only_if_tests_ran_and_passed() {
        assert_eq!(outcome("..\ntest result: ok. 16 passed; 0 failed\n"), Outcome::Passed { tests: 16 });
        for report in ["test result: ok. 0 passed; 0 failed", "test result: FAILED. 15 passed; 1 failed", ""] {
            assert_eq!(outcome(report), Outcome::Failed);
        }
    }

    #[test]
    fn a_skip_fails_only_when_all_are_required() {
        let rows = |outcome| [Row { backend: "wgpu", adapter: "none".into(), outcome }];
        let skipped = rows(Outcome::Skipped { reason: "install a driver".into() });
        assert_eq!(table(&skipped), "backend  adapter  result\nwgpu     none     skipped: install a driver\n");
        assert!(verdict(&skipped, false).is_ok());
        assert!(verdict(&skipped, true).is_err());
        assert!(verdict(&rows(Outcome::Failed), false).is_err());
    }
}
