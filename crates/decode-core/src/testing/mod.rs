//! A conformance check for implementers of [`Model`](crate::Model), and small models to test strategies on.

mod conformance;
mod device;
mod models;

pub use conformance::{Nonconformance, check_model};
pub use device::{OnDevice, Transfer, Transfers};
pub use models::{HashLogits, Recorder, scripted_model};
