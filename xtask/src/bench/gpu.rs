//! The GPU path against PyTorch and transformers, on random weights of real shapes.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Measured, Row, Target, figure, peer};
use crate::shell::{self, cargo, command};

const BUILD: &str = "build --release -p decode-cli -p decode-benches --features decode-cli/wgpu,decode-benches/burn \
                     --bin decode --bin gpu";

/// The peer's name for each selection, ours, and how much faster we aim to be.
const SELECTIONS: [(&str, &str, Target); 4] = [
    ("argmax", "Greedy", Target::Faster(1.0)),
    ("top_k_top_p", "Top-k 40 and top-p", Target::Faster(2.0)),
    ("top_p", "Top-p alone", Target::Faster(1.0)),
    ("four_slots", "Four slots of `greedy-multi`", Target::Faster(3.0)),
];

/// The figures, or why there are none. With `saved`, they are taken from that output of the peer's script.
pub(super) fn run(python: &Path, build: bool, saved: Option<&Path>) -> Result<Result<Measured, String>> {
    let lines = match saved {
        Some(file) => read_lines(file).with_context(|| format!("cannot read {}", file.display()))?,
        None => {
            // This comes first, because the build takes many minutes.
            let probe = "import sys, torch, transformers; sys.exit(not torch.cuda.is_available())";
            if !shell::works(command(python, "-c").arg(probe)) {
                let python = python.display();
                return Ok(Err(format!("{python} finds no CUDA GPU, or lacks torch or transformers; see --python")));
            }
            if build {
                shell::run(&mut cargo(BUILD))?;
            }
            shell::read_json(command(peer("gpu/run"), "").arg(shell::target().join("release")).env("PYTHON", python))?
        }
    };
    measured(&lines)
}

fn read_lines(file: &Path) -> Result<Vec<Value>> {
    Ok(serde_json::Deserializer::from_slice(&std::fs::read(file)?).into_iter().collect::<Result<_, _>>()?)
}

fn measured(lines: &[Value]) -> Result<Result<Measured, String>> {
    let adapter = lines.iter().find(|line| line["adapter"].is_string()).context("no line names the adapter")?;
    let name = adapter["adapter"].as_str().unwrap_or_default();
    if adapter["is_gpu"] != true {
        return Ok(Err(format!("wgpu's adapter is {name}; install the GPU's Vulkan driver")));
    }
    let mut rows = selection(lines)?;
    let shapes = lines.iter().filter(|line| line["mode"] == "floor").filter_map(|line| line["shape"].as_str());
    for shape in shapes {
        rows.extend(generation(lines, shape)?);
    }
    Ok(Ok(Measured { machine: format!("one {name}, through wgpu for us and CUDA for PyTorch"), rows }))
}

fn selection(lines: &[Value]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (key, name, target) in SELECTIONS {
        for count in [4, 32, 256] {
            let time = |side| figure(lines, &json!({"side": side, "rows": count}), &format!("{key}_us"));
            rows.push(Row::new(
                format!("{name}, {count} rows"),
                "µs",
                time("ours")?,
                ("PyTorch", time("peer")?),
                target,
            ));
        }
    }
    Ok(rows)
}

fn generation(lines: &[Value], shape: &str) -> Result<Vec<Row>> {
    let peer = |mode| figure(lines, &json!({"side": "peer", "shape": shape, "mode": mode}), "step_ms");
    let ours = |mode| figure(lines, &json!({"side": "ours", "shape": shape, "mode": mode, "warm": true}), "step_ms");
    let call = |nodes| figure(lines, &json!({"side": "ours", "shape": shape, "nodes": nodes}), "call_ms");
    let row = |name, ours, other, target| Row::new(format!("{shape}: {name}"), "ms", ours, other, target);
    // Smaller models are bound by their launches, not by memory.
    let near_floor = if shape == "8b" { Target::AtMost(1.5) } else { Target::Lower };
    Ok(vec![
        row("a greedy step", ours("plain")?, ("transformers, eager", peer("eager")?), Target::Faster(2.0)),
        row("a greedy step", ours("plain")?, ("transformers, compiled", peer("compiled")?), Target::Faster(1.0)),
        row("a step of 4 beams", ours("beams")?, ("transformers, eager", peer("beams")?), Target::Faster(2.0)),
        row("a call of 1 node", call(1)?, ("streaming the weights", peer("floor")?), near_floor),
        row("a call of 8 nodes", call(8)?, ("a call of 1", call(1)?), Target::AtMost(1.5)),
    ])
}

#[test]
fn a_software_adapter_gives_no_figures() {
    let lines = [json!({"adapter": "llvmpipe", "is_gpu": false})];
    assert!(measured(&lines).unwrap().unwrap_err().contains("llvmpipe"));
    assert!(measured(&[json!({"adapter": "a GPU with no timings", "is_gpu": true})]).is_err());
}
