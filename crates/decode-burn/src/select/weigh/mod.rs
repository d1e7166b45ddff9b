//! A row's total weight and a draw from it, with the very token that the host would draw from the whole row.

#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod draw;
#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod edit;
#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod envelope;
#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod exact;
mod layout;

use burn_cubecl::cubecl::server::Handle;
use decode_core::row::Heights;
use decode_core::{Draw, Rng, Weighed, Weighing};
use decode_cube::groups::COLUMNS;
use decode_cube::{Logits, cube_count, words};

use self::layout::*;
use super::{Selection, WORD};

/// The weighings that some queries ask for and the kernels can do.
#[derive(Debug)]
pub(super) struct Weighings<'a> {
    /// Each with the index of its query, and the job of that query's list.
    asked: Vec<(usize, usize, &'a Weighing)>,
    /// Where they begin in the table, and in the answers.
    first: usize,
    first_answer: usize,
}

/// The most words that one weighing takes of any buffer, with a mask and its list's jobs.
pub(super) fn most_words(weighing: &Weighing, vocab_size: usize) -> usize {
    vocab_size.next_multiple_of(BLOCK) + weighing.changes.len() * CHANGE_WORDS + 4 * RANDOM_NUMBERS
}

/// Whether its numbers are so moderate that no result is subnormal or overflows, which devices treat in their own ways.
fn is_moderate(weighing: &Weighing) -> bool {
    let within = |value: f32, bound: f32| (bound.recip()..=bound).contains(&value);
    let is_moderate_loss = |loss: f32| loss == 0.0 || loss == f32::INFINITY || within(loss.abs(), 1e18);
    within(weighing.temperature, 1e6)
        && weighing.draw.is_none_or(|draw| within(draw.temperature, 1e6))
        && weighing.changes.iter().all(|(_, change)| within(change.repeat, 1e6) && is_moderate_loss(change.loss))
        && weighing.changes.is_sorted_by_key(|&(token, _)| token)
}

impl<'a> Weighings<'a> {
    /// Takes each query's weighing, and the job of its list.
    pub(super) fn new(
        queries: impl Iterator<Item = (Option<&'a Weighing>, usize)>,
        first: usize,
        first_answer: usize,
    ) -> Self {
        let asked = queries.enumerate().filter_map(|(query, (weighing, list))| Some((query, list, weighing?)));
        Self { asked: asked.filter(|(_, _, weighing)| is_moderate(weighing)).collect(), first, first_answer }
    }

    pub(super) fn answer_words(&self) -> usize {
        self.asked.len() * ANSWER_WORDS
    }

    /// `table` must end where they are to begin.
    pub(super) fn append_to(&self, table: &mut Vec<u32>, vocab_size: usize) {
        table.resize(self.first + self.asked.len() * WEIGHING_WORDS, 0);
        for (index, &(_, list, weighing)) in self.asked.iter().enumerate() {
            let mut fields = [0; WEIGHING_WORDS];
            fields[LIST] = list as u32;
            fields[TEMPERATURE] = weighing.temperature.to_bits();
            (fields[CHANGES], fields[CHANGE_COUNT]) = (table.len() as u32, weighing.changes.len() as u32);
            for &(token, change) in &weighing.changes {
                table.extend([token, change.repeat.to_bits(), change.loss.to_bits()]);
            }
            if let Some(Draw { seed, temperature, top_p }) = weighing.draw {
                let Heights { slope, top, unit } = Heights::new(vocab_size, temperature);
                for (field, value) in [(DRAW_TEMPERATURE, temperature), (SLOPE, slope), (TOP, top), (UNIT, unit)] {
                    fields[field] = value.to_bits();
                }
                fields[DRAWS] = if top_p.is_some() { Draw::TRIES as u32 } else { 1 };
                (fields[HAS_TOP_P], fields[TOP_P]) = top_p.map_or((0, 0), |p| (1, p.to_bits()));
                fields[RANDOM] = table.len() as u32;
                let mut rng = Rng::new(seed);
                for _ in 0..RANDOM_NUMBERS {
                    let number = rng.next_u64();
                    table.extend([number as u32, (number >> 32) as u32]);
                }
            }
            table[self.first + index * WEIGHING_WORDS..][..WEIGHING_WORDS].copy_from_slice(&fields);
        }
    }

    /// Has the device fill in their part of `answers`.
    #[allow(unsafe_code, reason = "a kernel's launch")]
    pub(super) fn launch(&self, selection: &Selection, table: &Handle, answers: &Handle) {
        if self.asked.is_empty() {
            return;
        }
        let (client, jobs) = (&selection.logits.client, self.asked.len());
        let logits = || Logits::argument(&selection.logits, selection.format, f32::INFINITY);
        let groups = jobs * selection.vocab_size().div_ceil(BLOCK) * LANES;
        let (values, peaks) = (client.empty(groups * LANES * WORD), client.empty(groups * 2 * WORD));
        let (table, values, peaks) = (|| words(table), || words(&values), || words(&peaks));

        let (count, dim) = cube_count(client, groups);
        // SAFETY: Each weighing names a job whose row and mask exist, and changes that lie in the table. The two buffers
        // have room for whole blocks.
        unsafe {
            edit::edit_groups::launch_unchecked(
                client,
                count,
                dim,
                logits(),
                table(),
                values(),
                peaks(),
                self.first,
                jobs,
            );
        }
        let (count, dim) = cube_count(client, jobs * COLUMNS);
        // SAFETY: As above. A weighing that draws has its random numbers in the table, and `answers` has room for each.
        unsafe {
            draw::weigh_and_draw::launch_unchecked(
                client,
                count,
                dim,
                logits(),
                table(),
                values(),
                peaks(),
                words(answers),
                self.first,
                self.first_answer,
                jobs,
            );
        }
    }

    /// The answer to the weighing of query number `query`, if there is one.
    pub(super) fn answer(&self, query: usize, answers: &[u32]) -> Option<Weighed> {
        let index = self.asked.binary_search_by_key(&query, |&(query, ..)| query).ok()?;
        let &[max, sum, token, logit] = answers[self.first_answer + index * ANSWER_WORDS..].first_chunk()?;
        let (max, drawn) = (f32::from_bits(max), (token != NO_TOKEN).then(|| (token, f32::from_bits(logit))));
        (max / self.asked[index].2.temperature).is_finite().then(|| Weighed { max, sum: f32::from_bits(sum), drawn })
    }
}
