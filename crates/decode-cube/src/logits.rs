use burn_cubecl::cubecl;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use crate::groups::{LOADS, MEMBERS, group_count, token_at};
use crate::order::{INFINITY, MAGNITUDE, NOTHING};
use crate::{Format, Peak, words};

/// From an exponent bias of 15 to one of 127.
const REBIAS: u32 = 112 << 23;

/// A tensor of `[rows, tokens]` or `[rows, slots, tokens]` with any strides, as the argument of a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Logits {
    /// WGSL has no bf16, and f16 only on some devices.
    words: Box<[u32]>,
    row_stride: usize,
    slot_stride: usize,
    token_stride: usize,
    pub vocab_size: usize,
    /// The groups of a row.
    pub groups: usize,
    /// The bits of the largest logit that can be picked.
    largest: u32,
    #[cube(comptime)]
    format: Format,
}

impl Logits {
    /// The argument for `tensor`, whose type must be `format`. No logit above `largest` is picked.
    pub fn argument(tensor: &CubeTensor, format: Format, largest: f32) -> LogitsLaunch {
        let (strides, last) = (tensor.meta.strides(), tensor.meta.num_dims() - 1);
        let vocab_size = tensor.meta.shape()[last];
        let slot_stride = if last == 2 { strides[1] } else { 0 };
        LogitsLaunch::new(
            words(&tensor.handle),
            strides[0],
            slot_stride,
            strides[last],
            vocab_size,
            group_count(vocab_size),
            largest.to_bits(),
            format,
        )
    }
}

#[cube]
impl Logits {
    /// Where a row begins, which is how the other methods name it.
    pub fn start(&self, row: usize, slot: usize) -> usize {
        row * self.row_stride + slot * self.slot_stride
    }

    /// The bits of a logit as an `f32`. The token must be in the row.
    pub fn bits(&self, start: usize, token: usize) -> u32 {
        let index = start + token * self.token_stride;
        if comptime![self.format == Format::F32] {
            self.words[index]
        } else {
            let half = (self.words[index / 2] >> ((index % 2) as u32 * 16)) & 0xffff;
            if comptime![self.format == Format::Bf16] { half << 16 } else { widen_f16(half) }
        }
    }

    /// As `bits`, but minus infinity for a token that is not allowed, NaN, too large or past the end of the row.
    pub fn candidate(&self, start: usize, token: usize, allowed: bool) -> u32 {
        // No branch guards the load, so that a device can issue several at once.
        let in_row = token < self.vocab_size;
        let bits = self.bits(start, select(in_row, token, 0));
        select(allowed & in_row & ((bits & MAGNITUDE) <= self.largest), bits, NOTHING)
    }

    /// The peak of one group. `banned` has a bit for each member.
    pub fn scan(&self, start: usize, group: usize, banned: u32) -> Peak {
        let mut peak = Peak::nothing();
        for batch in 0..MEMBERS / LOADS {
            #[unroll]
            for load in 0..LOADS {
                let member = batch * LOADS + load;
                let token = token_at(group, member);
                let bits = self.candidate(start, token, (banned >> member as u32) & 1 == 0);
                peak.merge(&Peak::new(bits, token as u32, 1.0));
            }
        }
        peak
    }
}

/// The bits of the `f32` that equals an `f16`.
#[cube]
fn widen_f16(half: u32) -> u32 {
    let magnitude = half & 0x7fff;
    let subnormal = u32::reinterpret(f32::cast_from(magnitude) * comptime![2f32.powi(-24)]);
    let normal = select(magnitude >= 0x7c00, (magnitude << 13) | INFINITY, (magnitude << 13) + REBIAS);
    ((half >> 15) << 31) | select(magnitude < 0x0400, subnormal, normal)
}
