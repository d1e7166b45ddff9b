use crate::edit::Edits;
use crate::stage::{Kind, Rule};
use crate::{Error, History, Processor, Result, Stage};

/// Penalties, biases and bans on their own, as a [`Processor`] for beam search. A chain runs the same code.
///
/// ```
/// use token_data::{History, Processor, Processors, Stage};
///
/// let mut processors = Processors::new([Stage::repetition_penalty(2.0), Stage::min_new_tokens(5, [2])])?;
/// let mut row = [-1.0, -1.0, -1.0];
/// processors.process(History::new(&[0], 1), &mut row)?;
/// assert_eq!(row, [-2.0, -1.0, f32::NEG_INFINITY]);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Processors {
    rules: Vec<Rule>,
    edits: Edits,
}

impl Processors {
    /// Runs `stages` in order. Each must be one for which [`Stage::is_processor`] holds.
    pub fn new(stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        let mut rules = Vec::new();
        for stage in stages {
            stage.check()?;
            let Kind::Edit(rule) = stage.kind() else { return Err(Error::NotAProcessor { stage: stage.name() }) };
            rules.push(rule.clone());
        }
        Ok(Self { rules, edits: Edits::default() })
    }

    /// Fails if a stage names a token id of `vocab_size` or more. Unchecked, such ids are ignored.
    pub fn check_vocab_size(&self, vocab_size: usize) -> Result<()> {
        self.rules.iter().try_for_each(|rule| rule.check_vocab_size(vocab_size))
    }
}

impl Processor for Processors {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        for rule in &self.rules {
            self.edits.find(rule, history).apply_to_row(row);
        }
        Ok(())
    }
}
