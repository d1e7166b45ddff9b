//! The figures behind the benchmarks page. Each suite has a file of its own, which names its hardware, so a suite can
//! be run again alone and on another machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::shell::root;

/// What one run of a suite found.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Measured {
    /// The hardware, in words that can follow "Measured on".
    pub(super) machine: String,
    pub(super) rows: Vec<Row>,
}

/// One comparison of our figure with another.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) name: String,
    pub(super) unit: String,
    pub(super) ours: f64,
    pub(super) other: f64,
    pub(super) against: String,
    pub(super) target: Target,
    /// Its label in the chart, if it is drawn there.
    pub(super) headline: Option<String>,
}

/// What we aim for. It is shown in the terminal, and not on the page.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Target {
    /// More is better, and the ratio should reach this.
    AtLeast(f64),
    /// Less is better, and the ratio should stay within this.
    AtMost(f64),
    /// Less is better, and the inverse of the ratio should reach this.
    Faster(f64),
    /// Less is better, and our own figure should stay within this.
    Within(f64),
    /// Less is better, with no bound.
    Lower,
}

impl Row {
    pub(super) fn new(
        name: impl Into<String>,
        unit: &str,
        ours: f64,
        (against, other): (&str, f64),
        target: Target,
    ) -> Self {
        Self { name: name.into(), unit: unit.into(), ours, other, against: against.into(), target, headline: None }
    }

    pub(super) fn headline(self, label: impl Into<String>) -> Self {
        Self { headline: Some(label.into()), ..self }
    }

    /// Ours over the other, or its inverse where the page says "as fast".
    pub(super) fn ratio(&self) -> f64 {
        if matches!(self.target, Target::Faster(_)) { self.other / self.ours } else { self.ours / self.other }
    }
}

impl Measured {
    pub(super) fn save(&self, suite: &str) -> Result<()> {
        Ok(std::fs::write(folder().join(format!("{suite}.json")), serde_json::to_string_pretty(self)? + "\n")?)
    }
}

/// Every suite that has been recorded, by name.
pub(super) fn load() -> Result<BTreeMap<String, Measured>> {
    let mut suites = BTreeMap::new();
    for entry in std::fs::read_dir(folder())? {
        let path = entry?.path();
        if let Some(suite) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")) {
            let measured =
                serde_json::from_slice(&std::fs::read(&path)?).with_context(|| path.display().to_string())?;
            suites.insert(suite.to_owned(), measured);
        }
    }
    Ok(suites)
}

fn folder() -> PathBuf {
    root().join("benches/results")
}
