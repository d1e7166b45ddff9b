use crate::edit::Edits;
use crate::stage::{Kind, Rule, SharedProcessor};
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
    steps: Vec<Step>,
    edits: Edits,
}

#[derive(Clone, Debug)]
enum Step {
    Rule(Rule),
    Processor(SharedProcessor),
}

impl Processors {
    /// Runs `stages` in order. Each must be one for which [`Stage::is_processor`] holds.
    pub fn new(stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        let mut steps = Vec::new();
        for stage in stages {
            stage.check()?;
            steps.push(match stage.kind() {
                Kind::Edit(rule) => Step::Rule(rule.clone()),
                Kind::Processor(processor) => Step::Processor(processor.clone()),
                _ => return Err(Error::NotAProcessor { stage: stage.name() }),
            });
        }
        Ok(Self { steps, edits: Edits::default() })
    }

    /// Fails if a stage names a token id of `vocab_size` or more. Unchecked, such ids are ignored.
    pub fn check_vocab_size(&self, vocab_size: usize) -> Result<()> {
        self.steps.iter().try_for_each(|step| match step {
            Step::Rule(rule) => rule.check_vocab_size(vocab_size),
            Step::Processor(_) => Ok(()),
        })
    }
}

impl Processor for Processors {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        for step in &self.steps {
            match step {
                Step::Rule(rule) => self.edits.find(rule, history).apply_to_row(row),
                Step::Processor(processor) => processor.apply_to_row(history, row, &mut self.edits.row)?,
            }
        }
        Ok(())
    }

    fn only_lowers(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Rule(rule) if rule.only_lowers()))
    }
}
