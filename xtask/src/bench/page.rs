//! Rewrites the tables of the benchmarks page, and its chart.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Measured, Row, Target, chart, results};
use crate::shell::root;

const PAGE: &str = "docs/benchmarks.md";
const CHART: &str = "docs/benchmarks.svg";
const END: &str = "<!-- end -->";

pub(super) fn write() -> Result<()> {
    let results = results::load()?;
    let page = with_tables(std::fs::read_to_string(root().join(PAGE))?, &results)?;
    std::fs::write(root().join(CHART), chart::svg(&headlines(&page, &results))?)?;
    Ok(std::fs::write(root().join(PAGE), page)?)
}

/// Whether the page shows this suite. The figures of any other are only printed.
pub(super) fn has_table(suite: &str) -> Result<bool> {
    Ok(std::fs::read_to_string(root().join(PAGE))?.contains(&marker(suite)))
}

/// A suite's table stands between this and the next [`END`].
fn marker(suite: &str) -> String {
    format!("<!-- {suite} -->")
}

fn with_tables(mut page: String, results: &BTreeMap<String, Measured>) -> Result<String> {
    for (suite, Measured { machine, rows }) in results {
        let marker = marker(suite);
        let start = page.find(&marker).with_context(|| format!("{PAGE} lacks {marker}"))? + marker.len();
        let len = page[start..].find(END).with_context(|| format!("{PAGE} lacks {END} after {marker}"))?;
        page.replace_range(start..start + len, &format!("\n{}\nMeasured on {machine}.\n", table(rows)));
    }
    Ok(page)
}

/// The chart's labels and ratios, in the order of the page's tables.
fn headlines<'a>(page: &str, results: &'a BTreeMap<String, Measured>) -> Vec<(&'a str, f64)> {
    let mut suites: Vec<_> = results.iter().collect();
    suites.sort_by_key(|(suite, _)| page.find(&marker(suite)));
    let rows = suites.into_iter().flat_map(|(_, measured)| &measured.rows);
    rows.filter_map(|row| Some((row.headline.as_deref()?, row.ratio()))).collect()
}

fn table(rows: &[Row]) -> String {
    let lines = rows.iter().map(|row| cells(row) + "\n");
    "| | Ours | Against | Ratio |\n|---|--:|---|--:|\n".to_owned() + &lines.collect::<String>()
}

/// The table for the terminal, which also says how each row stands to its target.
pub(super) fn with_targets(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let (target, met) = match row.target {
            Target::AtLeast(least) | Target::Faster(least) => (format!("≥ {least}x"), row.ratio() >= least),
            Target::AtMost(most) => (format!("≤ {most}x"), row.ratio() <= most),
            Target::Within(most) => (format!("≤ {} {}", rounded(most), row.unit), row.ours <= most),
            Target::Lower => ("none".into(), true),
        };
        format!("{} target {target}{}\n", cells(row), if met { "" } else { ", MISSED" })
    };
    rows.iter().map(line).collect()
}

fn cells(row: &Row) -> String {
    let Row { name, unit, against, .. } = row;
    let [ours, other, ratio] = [row.ours, row.other, row.ratio()].map(rounded);
    let word = if matches!(row.target, Target::Faster(_)) { " as fast" } else { "" };
    format!("| {name} | {ours} {unit} | {against}: {other} | {ratio}x{word} |")
}

/// Two or three significant digits, or all before the point.
pub(super) fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1, 0.01].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

#[test]
fn a_missed_target_is_marked_whichever_way_is_better() {
    use Target::{AtLeast, AtMost, Faster, Within};
    let missed = |target| with_targets(&[Row::new("", "", 1.0, ("", 4.0), target)]).contains("MISSED");
    assert_eq!([AtLeast(0.2), AtMost(0.3), Faster(3.0), Within(1.0)].map(missed), [false; 4]);
    assert_eq!([AtLeast(0.3), AtMost(0.2), Faster(5.0), Within(0.9)].map(missed), [true; 4]);
}

#[test]
fn the_page_shows_the_recorded_figures() {
    let page = std::fs::read_to_string(root().join(PAGE)).unwrap();
    let rewritten = with_tables(page.clone(), &results::load().unwrap()).unwrap();
    assert!(page == rewritten, "run `cargo xtask bench --page-only`");
}
