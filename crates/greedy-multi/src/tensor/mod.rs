//! Selection on Burn tensors, with the results that slices give.
//!
//! [`Selector::step_tensors`](crate::Selector::step_tensors) reads the logits back and selects on the host.
//! [`DeviceSelector`] selects where the logits are, and reads back only its picks, many steps at a time.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use greedy_multi::SelectorOptions;
//! use greedy_multi::tensor::{DeviceSelector, TensorHeads};
//!
//! let device = Device::flex();
//! let mut selector = DeviceSelector::new(SelectorOptions::new(6, 0).max_tokens(3), 1, &device)?;
//! for _ in 0..2 {
//!     let logits = Tensor::from_floats([[[9.0, 1.0, 4.0, 3.0, 2.0, 0.0]; 2]], &device);
//!     let picked = selector.step(TensorHeads::new(logits)?)?;
//!     assert_eq!(picked.tokens().dims(), [1, 2]); // The model's next input, still on the device.
//! }
//! let blocks = selector.drain().read()?; // Or `.read_async().await?`.
//! let tokens: Vec<_> = blocks.iter().flat_map(|block| block.rows()).flat_map(|row| row.valid_tokens()).collect();
//! assert_eq!(tokens, [2, 3, 4]);
//! assert!(blocks[1].is_last());
//! # Ok::<(), greedy_multi::Error>(())
//! ```

mod block;
#[cfg(feature = "fused")]
mod fused;
mod heads;
mod host;
mod masked;
mod plain;
mod readback;
mod selector;

pub use block::DeviceBlock;
pub use heads::TensorHeads;
pub use readback::Readback;
pub use selector::DeviceSelector;
