#![doc = include_str!("../README.md")]
#![allow(missing_docs, missing_debug_implementations, reason = "`#[cube]` generates public items with neither")]

mod format;
pub mod groups;
mod launch;
mod logits;
pub mod order;
mod peak;
mod tensor;

pub use format::Format;
pub use launch::{can_scan, cube_count, largest_buffer, words};
pub use logits::{Logits, LogitsLaunch};
pub use peak::Peak;
pub use tensor::{cube_device, from_cube, to_cube};
