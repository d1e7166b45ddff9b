//! The table that tells the kernels what to list, and the layout of their answers.

use std::collections::HashMap;

use decode_core::row::LogSoftmax;
use decode_core::{BestLogits, RowQuery, TokenId, TokenMask};

use super::weigh::Weighings;

/// The table has these words for each job, then those of the weighings, and then the masks.
pub(super) const JOB_WORDS: usize = 4;
pub(super) const ROW: usize = 0;
pub(super) const COUNT: usize = 1;
/// Where the job's answer begins.
pub(super) const ANSWER: usize = 2;
/// Where the job's mask begins in the table.
pub(super) const MASK: usize = 3;
pub(super) const NO_MASK: u32 = 0;

/// An answer begins with the largest logit and the sum of the weights.
pub(super) const HEADER_WORDS: usize = 2;
/// Then it has `count` tokens, each with its logit. Minus infinity pads a short list.
pub(super) const ENTRY_WORDS: usize = 2;

pub(super) fn answer_words(count: usize) -> usize {
    HEADER_WORDS + count * ENTRY_WORDS
}

#[derive(Debug)]
struct Job<'a> {
    row: usize,
    count: usize,
    mask: Option<&'a TokenMask>,
    answer: usize,
}

/// The lists that some queries need. A row's queries without a mask share one job, which also gives its softmax.
#[derive(Debug)]
pub(super) struct Jobs<'a> {
    jobs: Vec<Job<'a>>,
    /// For each query, the jobs that have its softmax and its list.
    sources: Vec<(usize, usize)>,
    weighings: Weighings<'a>,
    vocab_size: usize,
    total_words: usize,
}

impl<'a> Jobs<'a> {
    pub(super) fn new(queries: &[&'a RowQuery<'_>], vocab_size: usize) -> Self {
        let (mut jobs, mut sources, mut unmasked) = (Vec::new(), Vec::new(), HashMap::new());
        for query in queries {
            let mut add = |mask| {
                jobs.push(Job { row: query.row, count: 0, mask, answer: 0 });
                jobs.len() - 1
            };
            let whole = *unmasked.entry(query.row).or_insert_with(|| add(None));
            let list = if query.mask().is_some() { add(query.mask()) } else { whole };
            jobs[list].count = jobs[list].count.max(query.count.min(vocab_size));
            sources.push((whole, list));
        }
        let mut total_words = 0;
        for job in &mut jobs {
            job.answer = total_words;
            total_words += answer_words(job.count);
        }
        let asked = queries.iter().zip(&sources).map(|(query, &(_, list))| (query.weighing(), list));
        let weighings = Weighings::new(asked, jobs.len() * JOB_WORDS, total_words);
        total_words += weighings.answer_words();
        Self { jobs, sources, weighings, vocab_size, total_words }
    }

    pub(super) fn weighings(&self) -> &Weighings<'a> {
        &self.weighings
    }

    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    /// The words of all the answers.
    pub(super) fn total_words(&self) -> usize {
        self.total_words
    }

    pub(super) fn table(&self) -> Vec<u32> {
        let mut table = vec![0; self.jobs.len() * JOB_WORDS];
        self.weighings.append_to(&mut table, self.vocab_size);
        let mut uploaded: HashMap<*const TokenMask, usize> = HashMap::new();
        for (index, job) in self.jobs.iter().enumerate() {
            let mask = job.mask.map_or(NO_MASK as usize, |mask| {
                *uploaded.entry(mask).or_insert_with(|| {
                    let start = table.len();
                    table.extend(mask.words());
                    table.resize(start + self.vocab_size.div_ceil(32), 0);
                    start
                })
            });
            for (field, value) in [(ROW, job.row), (COUNT, job.count), (ANSWER, job.answer), (MASK, mask)] {
                table[index * JOB_WORDS + field] = value as u32;
            }
        }
        table
    }

    /// The answer to query number `index`, which asked for `count` tokens.
    pub(super) fn answer(&self, index: usize, count: usize, answers: &[u32]) -> BestLogits {
        let (whole, list) = self.sources[index];
        let (whole, list) = (&self.jobs[whole], &self.jobs[list]);
        let [max, sum] = [0, 1].map(|word| f32::from_bits(answers[whole.answer + word]));
        let entries = answers[list.answer + HEADER_WORDS..].as_chunks::<ENTRY_WORDS>().0;
        let tokens = entries[..count.min(list.count)]
            .iter()
            .map(|&[token, bits]| (token as TokenId, f32::from_bits(bits)))
            .take_while(|&(_, logit)| logit > f32::NEG_INFINITY);
        BestLogits::new(tokens.collect(), self.vocab_size, LogSoftmax::from_parts(max, sum.ln()))
            .with_weighed(self.weighings.answer(index, answers))
    }
}
