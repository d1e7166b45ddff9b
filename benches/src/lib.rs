//! What the benchmarks share.

pub mod beams;
pub mod heads;
pub mod npy;
pub mod traffic;

/// The middle one of some timings.
pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
