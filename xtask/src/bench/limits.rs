//! Each quantised kernel against the limit of the machine that bounds it. The same for a whole model.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Target::AtLeast;
use super::quantised::LARGE_Q4_K_M;
use super::{Row, binary};
use crate::shell::{self, command};

const BILLION: f64 = 1e9;

/// A line of the program `limits`.
#[derive(Deserialize)]
struct Kernel {
    set: String,
    /// A whole model has none, and no count of products.
    #[serde(rename = "type")]
    kind: Option<String>,
    rows: usize,
    #[serde(default)]
    products_per_s: f64,
    #[serde(default)]
    peak_products_per_s: f64,
    bytes_per_s: f64,
    peak_bytes_per_s: f64,
}

/// Every kernel of the best instruction set and of AVX2. Of the other sets, only that for a prompt on Q4_K.
pub(super) fn run() -> Result<Vec<Row>> {
    let lines = shell::read_json(command(binary("limits"), "").arg(LARGE_Q4_K_M.file()?))?;
    let kernels: Vec<Kernel> = lines.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?;
    let best = &kernels.first().context("this processor has only the portable kernels")?.set;
    let is_shown = |kernel: &&Kernel| {
        [best, "avx2"].contains(&kernel.set.as_str()) || (kernel.kind.as_deref() == Some("Q4_K") && kernel.rows > 5)
    };
    Ok(kernels.iter().filter(is_shown).map(Kernel::row).collect())
}

impl Kernel {
    fn row(&self) -> Row {
        let of_memory = |name| {
            let memory = ("the memory", self.peak_bytes_per_s / BILLION);
            Row::new(name, "GB/s", self.bytes_per_s / BILLION, memory, AtLeast(0.9))
        };
        let Some(kind) = &self.kind else { return of_memory(format!("`{}`, a plain step", self.set)) };
        let name = format!("`{}`, {kind} by {}", self.set, self.rows);
        // Without VNNI, x86 multiplies a weight of 8 bits in two halves.
        let (limit, peak) = match (self.set.as_str(), kind.as_str()) {
            ("avx2" | "avx512", "Q8_0") => ("half the peak", self.peak_products_per_s / 2.0),
            _ => ("the peak", self.peak_products_per_s),
        };
        if self.bytes_per_s / self.peak_bytes_per_s > self.products_per_s / peak {
            of_memory(name)
        } else {
            // The peak leaves out the unpacking and the scaling, which take the same units.
            Row::new(name, "G products/s", self.products_per_s / BILLION, (limit, peak / BILLION), AtLeast(0.5))
        }
    }
}
