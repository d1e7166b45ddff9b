//! Rewrites the tables of the benchmarks page, and its chart.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Measured, Row, Suite, Target, chart};
use crate::shell::root;

const PAGE: &str = "docs/benchmarks.md";
const END: &str = "<!-- end -->";

pub(super) fn write(results: &BTreeMap<Suite, Measured>) -> Result<()> {
    let mut page = std::fs::read_to_string(root().join(PAGE))?;
    for (suite, Measured { machine, rows }) in results {
        let marker = format!("<!-- {} -->", serde_json::to_string(suite)?.trim_matches('"'));
        let start = page.find(&marker).with_context(|| format!("{PAGE} lacks {marker}"))? + marker.len();
        let len = page[start..].find(END).with_context(|| format!("{PAGE} lacks {END} after {marker}"))?;
        page.replace_range(start..start + len, &format!("\n{}\nMeasured on {machine}.\n", table(rows)));
    }
    std::fs::write(root().join(PAGE), page)?;
    let rows = results.values().flat_map(|measured| &measured.rows);
    let bars: Vec<_> = rows.filter_map(|row| Some((row.headline.as_deref()?, row.ratio()))).collect();
    Ok(std::fs::write(root().join("docs/benchmarks.svg"), chart::svg(&bars)?)?)
}

pub(super) fn table(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let ratio = row.ratio();
        let (word, target, met) = match row.target {
            Target::AtLeast(least) => ("", format!("≥ {least}"), ratio >= least),
            Target::Faster(least) => (" as fast", format!("≥ {least}"), ratio >= least),
            Target::AtMost(most) => ("", format!("≤ {most}"), ratio <= most),
        };
        let Row { name, unit, against, .. } = row;
        let (ours, other, short) = (rounded(row.ours), rounded(row.other), if met { "" } else { ", **missed**" });
        format!("| {name} | {ours} {unit} | {against}: {other} | {}x{word} | {target}{short} |\n", rounded(ratio))
    };
    let header = "| | Ours | Against | Ratio | Target |\n|---|--:|---|--:|---|\n".to_owned();
    header + &rows.iter().map(line).collect::<String>()
}

/// Three significant digits, or all before the point.
pub(super) fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

#[test]
fn a_missed_target_is_marked_whichever_way_is_better() {
    let missed = |target| table(&[Row::new("", "", 1.0, ("", 4.0), target)]).contains("missed");
    assert_eq!([Target::AtLeast(0.2), Target::AtMost(0.3), Target::Faster(3.0)].map(missed), [false; 3]);
    assert_eq!([Target::AtLeast(0.3), Target::AtMost(0.2), Target::Faster(5.0)].map(missed), [true; 3]);
}
