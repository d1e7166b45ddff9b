//! A checkpoint's matrices on a device, as narrow as they are stored.

use std::num::NonZero;
use std::ops::Range;
use std::{panic, thread};

use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint as checkpoint;

use super::gpu::Gpu;
use super::kernels::call::DeviceCall;
use super::kernels::look_up::{Key, look_up};
use super::kernels::weights::{Encoding, Encodings, GROUP_ROWS, LINE_BYTES, OCTET, Piece, RUN_BYTES, Run, Strip};
use crate::{Error, Result};

/// The weights that a thread reads and sends at a time, so that the host never holds a whole matrix.
const BAND_WEIGHTS: usize = 1 << 20;
/// More threads would only wait for the disk or the bus.
const MOST_THREADS: usize = 8;
/// With more groups, a run could need more cubes than a device launches.
const MOST_GROUPS: usize = 1 << 16;

/// How several matrices make one.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Joining {
    /// They come in pairs of one shape, a gate and what it multiplies, and a pair counts as one matrix.
    pub(super) is_gated: bool,
    /// Each has the same outputs, for rows of its own. Otherwise their outputs follow one another.
    pub(super) are_experts: bool,
}

/// Joined matrices, in pieces that each fit the device's largest buffer. Clones share the buffers.
#[derive(Clone, Debug)]
pub(super) struct Matrix {
    pieces: Vec<Piece>,
}

impl Matrix {
    pub(super) fn load(gpu: &Gpu, matrix: &checkpoint::Matrix) -> Result<Self> {
        Self::join(gpu, &[matrix], Joining::default(), gpu.largest_buffer())
    }

    pub(super) fn join(gpu: &Gpu, parts: &[&checkpoint::Matrix], joining: Joining, piece_bytes: usize) -> Result<Self> {
        let parts = Part::list(parts)?;
        let encodings = parts.iter().map(|part| part.encoding).collect();
        let pieces = cut(&parts, joining, piece_bytes).into_iter().map(|cuts| upload(gpu, &cuts, encodings));
        Ok(Self { pieces: pieces.collect::<Result<_>>()? })
    }

    pub(super) fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// Its outputs, or those of its widest expert.
    pub(super) fn rows(&self) -> usize {
        self.runs().map(|run| run.first_output + run.outputs).max().unwrap_or(0)
    }

    /// Its inputs, or those of its widest expert.
    pub(super) fn cols(&self) -> usize {
        self.runs().map(|run| run.inputs).max().unwrap_or(0)
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.pieces.iter().flat_map(|piece| &piece.runs)
    }

    /// Puts a row, times `scale`, into `target` for each node of a call. It must be one matrix, as `load` gives.
    pub(super) fn look_up(&self, client: &Client, key: Key, scale: f32, call: &DeviceCall, target: &Handle) {
        for piece in &self.pieces {
            look_up(client, piece, key, scale, call, target);
        }
    }
}

/// One of the matrices that are joined.
struct Part<'a> {
    matrix: &'a checkpoint::Matrix,
    encoding: Encoding,
    /// The rows of the parts before it.
    first_row: usize,
}

impl<'a> Part<'a> {
    fn list(matrices: &[&'a checkpoint::Matrix]) -> Result<Vec<Self>> {
        let (mut parts, mut first_row) = (Vec::new(), 0);
        for &matrix in matrices {
            if !matrix.cols().is_multiple_of(OCTET) {
                let what = format!("a matrix whose {} inputs are not a multiple of {OCTET}", matrix.cols());
                return Err(Error::Unsupported { what });
            }
            parts.push(Self { matrix, encoding: Encoding::of(matrix)?, first_row });
            first_row += matrix.rows();
        }
        Ok(parts)
    }

    /// The lines of some rows, which are a multiple of 4.
    fn lines(&self, rows: usize) -> usize {
        rows / 4 * self.encoding.lines(self.matrix.cols())
    }
}

/// Some rows of a matrix, or of a gated pair, which become one run.
struct Cut<'a> {
    parts: &'a [Part<'a>],
    /// Which matrix or pair it is.
    index: usize,
    rows: Range<usize>,
    first_output: usize,
}

/// Shares the rows out into pieces. A matrix that does not fit ends one piece and starts the next.
fn cut<'a>(parts: &'a [Part<'a>], joining: Joining, piece_bytes: usize) -> Vec<Vec<Cut<'a>>> {
    let mut pieces: Vec<Vec<Cut>> = Vec::new();
    let (mut room, mut earlier_outputs) = (0, 0);
    for (index, parts) in parts.chunks(1 + usize::from(joining.is_gated)).enumerate() {
        let (rows, together) = (parts[0].matrix.rows(), GROUP_ROWS / parts.len());
        let group_bytes: usize = parts.iter().map(|part| part.lines(together) * LINE_BYTES).sum();
        let mut first = 0;
        while first < rows {
            if first > 0 || room < RUN_BYTES + group_bytes {
                pieces.push(Vec::new());
                room = piece_bytes.max(RUN_BYTES + group_bytes);
            }
            let groups = ((room - RUN_BYTES) / group_bytes).min(MOST_GROUPS).min((rows - first).div_ceil(together));
            let end = rows.min(first + groups * together);
            let cut = Cut { parts, index, rows: first..end, first_output: earlier_outputs + first };
            pieces.last_mut().expect("there is no room without a piece").push(cut);
            room -= RUN_BYTES + groups * group_bytes;
            first = end;
        }
        earlier_outputs += if joining.are_experts { 0 } else { rows };
    }
    pieces
}

/// Rows on their way to a buffer.
struct Band<'a> {
    part: &'a Part<'a>,
    rows: Range<usize>,
    /// The rows that it gives to a group.
    together: usize,
    line: usize,
}

fn upload(gpu: &Gpu, cuts: &[Cut], encodings: Encodings) -> Result<Piece> {
    let (mut runs, mut bands) = (Vec::new(), Vec::new());
    let mut end = cuts.len() * RUN_BYTES / LINE_BYTES;
    for &Cut { parts, ref rows, first_output, .. } in cuts {
        let (inputs, together) = (parts[0].matrix.cols(), GROUP_ROWS / parts.len());
        let groups = rows.len().div_ceil(together);
        let band_rows = BAND_WEIGHTS.div_ceil(inputs).next_multiple_of(together);
        let mut strips = Vec::new();
        for part in parts {
            let (stride, encoding) = (part.lines(together), part.encoding);
            strips.extend((0..together).step_by(4).map(|row| Strip {
                start: end + part.lines(row),
                stride,
                encoding,
                first_row: part.first_row + rows.start + row,
            }));
            bands.extend(rows.clone().step_by(band_rows).map(|first| {
                let line = end + part.lines(first - rows.start);
                Band { part, rows: first..rows.end.min(first + band_rows), together, line }
            }));
            end += groups * stride;
        }
        runs.push(Run { strips: [strips[0], strips[1]], groups, outputs: rows.len(), first_output, inputs });
    }
    let buffer = gpu.reserve("the weights", end * LINE_BYTES)?;
    gpu.write(&buffer, 0, runs.iter().flat_map(Run::bytes).collect());
    send(gpu, &buffer, &bands)?;
    Ok(Piece { buffer, runs, first_matrix: cuts[0].index, encodings })
}

/// Other threads read and lay out the bands. This one writes them, as CubeCL orders only one thread's work.
fn send(gpu: &Gpu, buffer: &Handle, bands: &[Band]) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let read = |band: &Band| band.part.encoding.read(band.part.matrix, band.rows.clone(), band.together);
    bands.chunks(threads).try_for_each(|bands| {
        thread::scope(|scope| {
            let readers: Vec<_> = bands.iter().map(|band| scope.spawn(|| read(band))).collect();
            for (band, reader) in bands.iter().zip(readers) {
                let bytes = reader.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
                gpu.write(buffer, band.line * LINE_BYTES, bytes);
            }
            Ok(())
        })
    })
}
