//! The memory of a model's weights, arranged so that a thread reads from several places at once.
//!
//! A processor fetches only a little way ahead in each run of addresses that it sees, so one run does not use all the
//! bandwidth that a core has. The memory is therefore cut into equal *stripes*. A matrix is a sequence of *steps*, each
//! the weights of one panel for a few inputs, and its steps are dealt to the stripes in turn. A kernel that takes the
//! steps in order thus reads every stripe in order.

use std::ops::Range;

/// Two cores of a Zen 2 read 27 GB/s from one stripe and 42 from four. One core of a Skylake reads 8.6 and 9.4.
/// Eight stripes gain little more.
pub(crate) const STRIPES: usize = 4;

/// The size of a memory whose stripes each hold `stripe_bytes`. What lies past those is never touched.
///
/// The distance between stripes matters to a Zen 5. Where it is 2 to 8 MiB past a multiple of 16, products of floats take
/// half as long again as they do at 10 to 16. A memory that fits the caches needs no such care.
pub(crate) fn memory_bytes(stripe_bytes: usize) -> usize {
    const PERIOD: usize = 16 << 20;
    const SHORT_BY: usize = 4 << 20;
    let is_small = stripe_bytes < SHORT_BY / 2;
    STRIPES * if is_small { stripe_bytes } else { (stripe_bytes + SHORT_BY).next_multiple_of(PERIOD) - SHORT_BY }
}

/// Where a matrix lies. It has the same range of bytes in every stripe.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    start: usize,
    step_bytes: usize,
    steps: usize,
}

impl Place {
    /// Room for `steps` steps, from byte `start` of each stripe.
    pub(crate) fn new(start: usize, step_bytes: usize, steps: usize) -> Self {
        Self { start, step_bytes, steps }
    }

    /// The byte of each stripe at which the next matrix can start.
    pub(crate) fn end(self) -> usize {
        self.start + self.stripe_bytes(self.steps)
    }

    /// Some neighbouring steps of the matrix.
    pub(crate) fn panel(self, memory: &[u8], steps: Range<usize>) -> Panel<'_> {
        Panel { memory, place: self, first: steps.start, len: steps.len() }
    }

    /// Cuts the matrix into pieces of `steps` steps, which must be a multiple of [`STRIPES`].
    pub(crate) fn pieces(self, memory: &mut [u8], steps: usize) -> Vec<Piece<'_>> {
        assert!(steps.is_multiple_of(STRIPES), "every piece starts in the first stripe");
        let empty = || Piece { stripes: Vec::new(), step_bytes: self.step_bytes, written: 0 };
        let mut pieces: Vec<_> = std::iter::repeat_with(empty).take(self.steps.div_ceil(steps)).collect();
        for stripe in memory.chunks_exact_mut(memory.len() / STRIPES) {
            let shares = stripe[self.start..self.end()].chunks_mut(self.stripe_bytes(steps));
            for (piece, share) in pieces.iter_mut().zip(shares) {
                piece.stripes.push(share);
            }
        }
        pieces
    }

    fn stripe_bytes(self, steps: usize) -> usize {
        steps.div_ceil(STRIPES) * self.step_bytes
    }
}

/// A part of a matrix that one thread can write.
pub(crate) struct Piece<'a> {
    stripes: Vec<&'a mut [u8]>,
    step_bytes: usize,
    written: usize,
}

impl Piece<'_> {
    /// Writes the next steps, which lie one after another in `steps`.
    pub(crate) fn append(&mut self, steps: &[u8]) {
        for step in steps.chunks_exact(self.step_bytes) {
            let start = self.written / STRIPES * self.step_bytes;
            self.stripes[self.written % STRIPES][start..][..step.len()].copy_from_slice(step);
            self.written += 1;
        }
    }
}

/// The weights of some neighbouring outputs, for all inputs.
#[derive(Clone, Copy)]
pub(crate) struct Panel<'a> {
    memory: &'a [u8],
    place: Place,
    first: usize,
    len: usize,
}

impl<'a> Panel<'a> {
    /// The steps, in the order of their inputs.
    #[inline(always)]
    pub(crate) fn steps(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len).map(move |step| self.step(step))
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn step(self, index: usize) -> &'a [u8] {
        let (step, Place { start, step_bytes, .. }) = (self.first + index, self.place);
        &self.memory[step % STRIPES * self.stride() + start + step / STRIPES * step_bytes..][..step_bytes]
    }

    /// The bytes from one stripe to the next.
    #[inline(always)]
    pub(crate) fn stride(self) -> usize {
        self.memory.len() / STRIPES
    }

    /// Where the panel would start in the first stripe if the steps before it were shared out evenly. It is near enough
    /// to prefetch from.
    #[inline(always)]
    pub(crate) fn even_start(self) -> *const u8 {
        self.memory.as_ptr().wrapping_add(self.place.start + self.first * self.place.step_bytes / STRIPES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_stripes_lie_a_good_distance_apart() {
        let distances = [1, 2, 12, 13, 66].map(|mebibytes| (memory_bytes(mebibytes << 20) / STRIPES) >> 20);
        assert_eq!(distances, [1, 12, 12, 28, 76]);
    }

    #[test]
    fn steps_come_back_in_order_and_matrices_do_not_overlap() {
        for steps in 1..30 {
            let first = Place::new(0, 3, steps);
            let places = [first, Place::new(first.end(), 2, 7)];
            let mut memory = vec![0; STRIPES * places[1].end()];
            let mut numbers = 1..=u8::MAX;
            let contents = places.map(|place| Vec::from_iter(numbers.by_ref().take(place.steps * place.step_bytes)));
            for (place, bytes) in places.iter().zip(&contents) {
                let pieces = place.pieces(&mut memory, 2 * STRIPES);
                for (mut piece, bytes) in pieces.into_iter().zip(bytes.chunks(2 * STRIPES * place.step_bytes)) {
                    piece.append(bytes);
                }
            }
            for (place, bytes) in places.iter().zip(&contents) {
                for skipped in 0..place.steps {
                    let read: Vec<_> = place.panel(&memory, skipped..place.steps).steps().collect();
                    assert_eq!(read.concat(), bytes[skipped * place.step_bytes..]);
                }
            }
        }
    }
}
