//! Gives out the room for a model's matrices, and for what its blocks keep, while the blocks are loaded.

use std::ops::Range;

use decode_checkpoint::{Matrix, Projection};

use crate::blocks::View;
use crate::kept::Needs;
use crate::packed::{Packed, Panels};
use crate::stripes::memory_bytes;
use crate::{Error, InstructionSet, Quantization, memory};

/// Places matrices one after another, so blocks ask for them in the order in which a pass reads them.
pub(crate) struct Layout {
    pub(crate) instructions: InstructionSet,
    quantization: Option<Quantization>,
    pub(crate) needs: Needs,
    /// The distinct ways in which attention blocks see the cache.
    pub(crate) views: Vec<View>,
    /// The first position that the attention blocks which are loaded next can see.
    pub(crate) first_position: usize,
    /// Whether a matrix that is quantised already is taken as it is. A head's file need not match the model's.
    pub(crate) keeps_blocks: bool,
    /// The bytes of each stripe that are taken.
    end: usize,
    placed: Vec<(Packed, Matrix)>,
}

impl Layout {
    pub(crate) fn new(instructions: InstructionSet, quantization: Option<Quantization>) -> Self {
        Self {
            instructions,
            quantization,
            needs: Needs::default(),
            views: Vec::new(),
            first_position: 0,
            keeps_blocks: false,
            end: 0,
            placed: Vec::new(),
        }
    }

    pub(crate) fn projection(&mut self, projection: &Projection) -> Result<Packed, Error> {
        self.matrix(&projection.weight, projection.bias.as_deref(), self.quantization)
    }

    /// Some of a projection's outputs.
    pub(crate) fn some_rows(&mut self, projection: &Projection, rows: Range<usize>) -> Result<Packed, Error> {
        let bias = projection.bias.as_ref().map(|bias| &bias[rows.clone()]);
        self.matrix(&projection.weight.some_rows(rows), bias, self.quantization)
    }

    pub(crate) fn optional(&mut self, projection: &Option<Projection>) -> Result<Option<Packed>, Error> {
        projection.as_ref().map(|projection| self.projection(projection)).transpose()
    }

    /// A small projection that decides much, such as a router. It is never quantised while loading.
    pub(crate) fn sensitive(&mut self, projection: &Projection) -> Result<Packed, Error> {
        self.matrix(&projection.weight, projection.bias.as_deref(), None)
    }

    pub(crate) fn output(&mut self, matrix: &Matrix) -> Result<Packed, Error> {
        self.matrix(matrix, None, self.output_quantization())
    }

    /// Rows of an output matrix, from byte `start` of each stripe of a memory of the caller's.
    pub(crate) fn output_apart(&self, rows: &Matrix, start: usize) -> Result<Packed, Error> {
        self.place(rows, None, self.output_quantization(), start)
    }

    /// The output matrix keeps 8 bits, as its errors go straight into the logits.
    fn output_quantization(&self) -> Option<Quantization> {
        self.quantization.map(|_| Quantization::Q8_0)
    }

    /// Whether weights are quantised while loading.
    pub(crate) fn quantises(&self) -> bool {
        self.quantization.is_some()
    }

    /// Whether any matrix so far is quantised.
    pub(crate) fn has_blocks(&self) -> bool {
        self.placed.iter().any(|(packed, _)| packed.is_quantised())
    }

    fn matrix(
        &mut self,
        matrix: &Matrix,
        bias: Option<&[f32]>,
        quantization: Option<Quantization>,
    ) -> Result<Packed, Error> {
        let packed = self.place(matrix, bias, quantization, self.end)?;
        self.end = packed.end();
        self.placed.push((packed.clone(), matrix.clone()));
        Ok(packed)
    }

    fn place(
        &self,
        matrix: &Matrix,
        bias: Option<&[f32]>,
        to: Option<Quantization>,
        start: usize,
    ) -> Result<Packed, Error> {
        let is_kept = self.keeps_blocks && matrix.block_type().is_some();
        Packed::place(matrix, bias, to.filter(|_| !is_kept), self.instructions, start)
    }

    /// The index of `view` among the model's.
    pub(crate) fn view(&mut self, view: View) -> usize {
        self.views.iter().position(|&known| known == view).unwrap_or_else(|| {
            self.views.push(view);
            self.views.len() - 1
        })
    }

    /// Reads every matrix into its place.
    pub(crate) fn pack(&self) -> Result<Panels, Error> {
        let mut memory = memory::allocate(memory_bytes(self.end))?;
        self.placed.iter().try_for_each(|(packed, matrix)| packed.pack(matrix, &mut memory))?;
        Ok(Panels { memory, instructions: self.instructions, quantised: self.has_blocks() })
    }
}
