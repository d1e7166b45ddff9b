//! The quantised kernels alone, for the project's benchmarks. This is no stable interface.

use std::ops::DerefMut;

use decode_checkpoint::BlockType;

use crate::activations::Line;
use crate::kernels::quantised::{BlockFormat, COLUMNS, Product, multiply_blocks};
use crate::packed::Input;
use crate::stripes::Place;
use crate::{Error, InstructionSet, memory};

/// The inputs of each output, as in a model of one or two billion weights.
const INPUTS: usize = 2048;

/// Memory like a model's, whose bytes are ordinary weights in every format.
pub fn weights(bytes: usize) -> Result<impl DerefMut<Target = [u8]>, Error> {
    let mut memory = memory::allocate(bytes)?;
    memory.fill(0x31);
    Ok(memory)
}

/// Multiplies `rows` rows by as many blocks of `kind` as fit in `weights`, on this thread. Returns how many weights that was.
///
/// Panics if `kind` has no kernel, or unless `weights` is a multiple of 256 bytes at a multiple of 64.
pub fn multiply(set: InstructionSet, kind: BlockType, weights: &[u8], rows: usize) -> usize {
    let format = BlockFormat::of(kind).expect("the type has a kernel");
    let (steps, step_bytes) = (INPUTS / kind.numbers(), COLUMNS * format.bytes());
    let panels = weights.len() / (steps * step_bytes);
    let place = Place::new(0, step_bytes, panels * steps);
    let (mut input, mut output) = (Input::new(set, true), vec![Line::default(); COLUMNS / 16 * rows]);
    input.write(|input| input.write_rows(&vec![0.5; rows * INPUTS], INPUTS));
    for panel in 0..panels {
        let panel = place.panel(weights, panel * steps..(panel + 1) * steps);
        output.fill(Line::default());
        multiply_blocks(set.vectors(), Product { format, panel, inputs: input.groups(), output: &mut output });
        std::hint::black_box(&output);
    }
    panels * COLUMNS * INPUTS
}
