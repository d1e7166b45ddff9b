//! The selections of `torch_peer.py selection`, each checked against the host before it is timed.

use anyhow::{Result, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use decode_burn::TensorRows;
use decode_core::{FlatRows, Prefetched, Rng, RowQuery, Rows, Sampler, TokenId};
use greedy_multi::tensor::{DeviceSelector, TensorHeads};
use greedy_multi::{Heads, Selector, SelectorOptions};
use token_data::{Chain, Stage};

use crate::median_time;

const VOCAB_SIZE: usize = 151_936;
const TOP_K: usize = 40;
const SLOTS: usize = 4;
/// How far a probability or its logarithm may be from the host's.
const TOLERANCE: f32 = 1e-5;

pub(crate) fn run(device: &Device, sizes: &[usize]) -> Result<()> {
    // Nothing can beat a read of one number, which takes no kernel.
    let one = Tensor::<2>::zeros([1, 1], device);
    let round_trip = microseconds(|| Ok(TensorRows::new(one.clone()).row(0)?[0]))?;
    println!("{}", serde_json::json!({"round_trip_us": round_trip}));

    for &rows in sizes {
        ensure!(rows > 0 && rows.is_multiple_of(SLOTS), "{rows} rows do not make heads of {SLOTS} slots");
        let values = normal_logits(rows * VOCAB_SIZE);
        let logits = Tensor::from_data(TensorData::new(values.clone(), [rows, VOCAB_SIZE]), device);
        let case = Case { rows, values, logits };
        let top_k_top_p = [Stage::top_k(TOP_K), Stage::top_p(0.95), Stage::temp(0.8)];
        let line = serde_json::json!({
            "rows": rows,
            "argmax_us": case.lists(1)?,
            "top_k_us": case.lists(TOP_K)?,
            "top_k_top_p_us": case.sampling(Chain::new(top_k_top_p)?.seed(1))?,
            "top_p_us": case.sampling(Chain::new([Stage::temp(0.8), Stage::top_p(0.95)])?.seed(1))?,
            "four_slots_us": case.four_slots()?,
        });
        println!("{line}");
    }
    Ok(())
}

struct Case {
    rows: usize,
    values: Vec<f32>,
    logits: Tensor<2>,
}

impl Case {
    fn on_host(&self) -> Result<FlatRows<'_>> {
        Ok(FlatRows::new(&self.values, VOCAB_SIZE)?)
    }

    /// Each row's best tokens, and its softmax.
    fn lists(&self, count: usize) -> Result<f64> {
        let queries: Vec<_> = (0..self.rows).map(|row| RowQuery::new(row, count)).collect();
        let mut rows = TensorRows::default();
        let mut select = || {
            rows.reset(self.logits.clone());
            Ok(rows.best(&queries)?)
        };
        for (ours, host) in select()?.iter().zip(self.on_host()?.best(&queries)?) {
            let gap = ours.softmax().log_sum_exp() - host.softmax().log_sum_exp();
            ensure!(ours.tokens() == host.tokens() && gap.abs() <= TOLERANCE, "{ours:?}, but the host has {host:?}");
        }
        microseconds(select)
    }

    /// A token from each row, fetched as the scheduler does it.
    fn sampling(&self, mut chain: Chain) -> Result<f64> {
        let expected = sample_all(&mut chain.clone(), &mut self.on_host()?)?;
        let mut rows = TensorRows::default();
        let mut select = || {
            rows.reset(self.logits.clone());
            sample_all(&mut chain, &mut Prefetched::new(&mut rows, &[])?)
        };
        let tokens = select()?;
        ensure!(tokens == expected, "drew {tokens:?}, but the host drew {expected:?}");
        microseconds(select)
    }

    /// A step of greedy-multi, with each four rows as the heads of one sequence.
    fn four_slots(&self) -> Result<f64> {
        let shape @ [batch_size, ..] = [self.rows / SLOTS, SLOTS, VOCAB_SIZE];
        let options = SelectorOptions::new(VOCAB_SIZE, 0);
        let heads = TensorHeads::new(self.logits.clone().reshape(shape))?;
        let mut selector = DeviceSelector::new(options, batch_size, &self.logits.device())?;
        let mut step = || {
            selector.step(heads.clone())?;
            Ok(selector.drain().read()?.remove(0))
        };
        let mut host = Selector::new(options, batch_size)?;
        for (ours, host) in step()?.rows().zip(host.step(Heads::new(&self.values, shape)?)?.rows()) {
            let close = ours.confidences().iter().zip(host.confidences()).all(|(a, b)| (a - b).abs() <= TOLERANCE);
            ensure!(ours.tokens() == host.tokens() && close, "{ours:?}, but the host has {host:?}");
        }
        microseconds(step)
    }
}

fn sample_all(chain: &mut Chain, rows: &mut dyn Rows) -> Result<Vec<TokenId>> {
    (0..rows.count()).map(|row| Ok(chain.sample_at(rows, row, None)?)).collect()
}

fn microseconds<T>(work: impl FnMut() -> Result<T>) -> Result<f64> {
    Ok(median_time(work)?.as_nanos() as f64 / 1e3)
}

/// Normal, with the peer's standard deviation of 3.
fn normal_logits(count: usize) -> Vec<f32> {
    let mut rng = Rng::new(0);
    let draw = |_| {
        let radius = (-2.0 * (1.0 - rng.uniform()).ln()).sqrt();
        (3.0 * radius * (std::f64::consts::TAU * rng.uniform()).cos()) as f32
    };
    (0..count).map(draw).collect()
}
