//! Checks that any way of selecting must pass. The backend matrix runs them too.

pub(crate) mod oracle;
pub(crate) mod vectors;

use decode_core::TokenId;
use greedy_multi::{Block, Heads, Prior, Selector, SelectorOptions};

/// Settings, a starting point and the model's output for some steps.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) vocab_size: usize,
    pub(crate) end_token: TokenId,
    pub(crate) max_tokens: usize,
    pub(crate) loss_threshold: Option<f32>,
    pub(crate) no_repeat: bool,
    pub(crate) no_end_token: bool,
    pub(crate) prior: Vec<Vec<TokenId>>,
    pub(crate) finished: Vec<bool>,
    pub(crate) first_token: bool,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) shape: [usize; 3],
    pub(crate) logits: Vec<f32>,
    pub(crate) task_loss: Vec<f32>,
}

/// One row of a block: each slot's token, whether it is valid, and its confidence.
pub(crate) type Slots = Vec<(TokenId, bool, f32)>;

impl Case {
    /// One step of one head for each of `rows`, with no rule in force.
    pub(crate) fn plain(rows: &[Vec<f32>]) -> Self {
        let (batch_size, vocab_size) = (rows.len(), rows[0].len());
        Self {
            vocab_size,
            end_token: 0,
            max_tokens: usize::MAX,
            loss_threshold: None,
            no_repeat: false,
            no_end_token: false,
            prior: vec![Vec::new(); batch_size],
            finished: vec![false; batch_size],
            first_token: true,
            steps: vec![Step {
                shape: [batch_size, 1, vocab_size],
                logits: rows.concat(),
                task_loss: vec![0.0; batch_size],
            }],
        }
    }

    pub(crate) fn options(&self) -> SelectorOptions {
        let options = SelectorOptions::new(self.vocab_size, self.end_token).max_tokens(self.max_tokens);
        options.loss_threshold(self.loss_threshold).no_repeat(self.no_repeat).no_end_token(self.no_end_token)
    }

    pub(crate) fn start(&self) -> Prior {
        Prior::default().tokens(self.prior.clone()).finished(self.finished.clone()).first_token(self.first_token)
    }

    pub(crate) fn selector(&self) -> Selector {
        let mut selector = Selector::new(self.options(), self.prior.len()).unwrap();
        selector.start(&self.start()).unwrap();
        selector
    }

    pub(crate) fn on_slices(&self) -> Vec<Block> {
        let mut selector = self.selector();
        self.steps.iter().map(|step| selector.step(step.heads()).unwrap().clone()).collect()
    }
}

impl Step {
    pub(crate) fn heads(&self) -> Heads<'_> {
        Heads::new(&self.logits, self.shape).unwrap().task_loss(&self.task_loss).unwrap()
    }
}

pub(crate) fn assert_slots(block: &Block, expected: &[Slots], context: &str) {
    assert_eq!(block.rows().len(), expected.len(), "rows of {context}");
    for (index, (row, slots)) in block.rows().zip(expected).enumerate() {
        let actual: Vec<_> = row.tokens().iter().copied().zip(row.valid().iter().copied()).collect();
        let expected: Vec<_> = slots.iter().map(|&(token, valid, _)| (token, valid)).collect();
        assert_eq!(actual, expected, "row {index} of {context}");
        assert_eq!([block.width(), row.confidences().len()], [slots.len(); 2], "width of {context}");
        for (actual, &(.., expected)) in row.confidences().iter().zip(slots) {
            assert!((actual - expected).abs() <= 1e-5, "row {index} of {context}: confidence {actual}, not {expected}");
        }
    }
}
