use crate::bans::Bans;
use crate::pick::pick;
use crate::{Block, Heads, Prior, Result, SelectorOptions};

/// Picks a block of tokens per step for each row of a batch, and remembers what each row has taken.
#[derive(Clone, Debug)]
pub struct Selector {
    options: SelectorOptions,
    rows: Vec<RowState>,
    first_token: bool,
    block: Block,
}

#[derive(Clone, Debug)]
struct RowState {
    bans: Bans,
    len: usize,
    finished: bool,
}

impl Selector {
    /// A selector for `batch_size` rows that have no tokens yet.
    pub fn new(options: SelectorOptions, batch_size: usize) -> Result<Self> {
        options.check(batch_size)?;
        let row = RowState { bans: Bans::new(options.vocab_size), len: 0, finished: false };
        let mut selector = Self { options, rows: vec![row; batch_size], first_token: true, block: Block::default() };
        selector.start(&Prior::default())?;
        Ok(selector)
    }

    /// Begins again from `prior`, keeping the storage.
    pub fn start(&mut self, prior: &Prior) -> Result<()> {
        prior.check(&self.options, self.rows.len())?;
        for (row, state) in self.rows.iter_mut().enumerate() {
            let tokens = prior.tokens_of(row);
            state.bans.clear();
            self.options.banned(tokens).for_each(|token| state.bans.insert(token));
            (state.len, state.finished) = (tokens.len(), prior.is_finished(row));
        }
        self.first_token = prior.is_first_token();
        Ok(())
    }

    /// Picks the next block, and counts its tokens as prior tokens from now on.
    pub fn step(&mut self, heads: Heads<'_>) -> Result<&Block> {
        self.check_step(heads.shape, heads.task_loss.is_some())?;
        self.block.reset(self.rows.len(), heads.shape[1], self.options.end_token);
        for row in 0..self.rows.len() {
            self.fill_row(row, heads);
        }
        for (row, state) in self.rows.iter_mut().enumerate() {
            state.finished |= self.block.view(row).valid().contains(&false);
            self.block.close_row(row, state.finished, state.len < self.options.max_tokens);
        }
        self.first_token = false;
        Ok(&self.block)
    }

    pub(crate) fn check_step(&self, shape: [usize; 3], has_loss: bool) -> Result<()> {
        self.options.check_step(self.rows.len(), shape, has_loss)
    }

    fn fill_row(&mut self, row: usize, heads: Heads<'_>) {
        let (options, state) = (&self.options, &mut self.rows[row]);
        for slot in 0..heads.shape[1] {
            if state.finished || state.len >= options.max_tokens {
                break;
            }
            let Some((token, confidence)) = pick(heads.logits(row, slot), &state.bans) else { break };
            if options.no_repeat {
                state.bans.insert(token);
            }
            state.len += 1;
            self.block.widen(slot + 1);
            let threshold = options.loss_threshold.filter(|_| slot > 0 || !self.first_token);
            let done = heads.loss(row, slot).zip(threshold).is_some_and(|(loss, threshold)| loss <= threshold);
            if !done {
                self.block.set_valid(row, slot, token, confidence);
                state.finished = token == options.end_token;
            }
        }
    }
}
