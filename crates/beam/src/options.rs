use decode_core::TokenId;

use crate::phrases::Phrases;
use crate::{Error, Result, Setting};

/// The most beams that a search keeps alive, counting those it adds for required phrases.
pub const MAX_BEAMS: usize = 4096;

/// The most tokens in all required phrases together, alternatives included.
pub const MAX_PHRASE_TOKENS: usize = 1024;

/// When a search stops, once as many sequences have finished as it has beams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EarlyStopping {
    /// At once. This is transformers' `early_stopping=True`.
    WhenFull,
    /// When no live beam, scored at its present length, beats the worst of them. This is `early_stopping=False`.
    #[default]
    Heuristic,
    /// When no live beam can beat the worst of them at any length. This is `early_stopping="never"`.
    Exact,
}

/// What processors edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProcessorInput {
    /// The log-softmax, which is not normalised again, so penalties stay in the score. transformers does this.
    #[default]
    LogProbs,
    /// The logits, so a banned token's probability goes to the others. Whisper does this.
    Logits,
}

/// How a [`BeamSearch`](crate::BeamSearch) ranks and keeps its beams. Values are checked when the search is built.
#[derive(Clone, Debug)]
pub struct BeamOptions {
    pub(crate) width: usize,
    pub(crate) results: usize,
    pub(crate) length_penalty: f32,
    pub(crate) early_stopping: EarlyStopping,
    pub(crate) groups: usize,
    pub(crate) diversity_penalty: f32,
    pub(crate) temperature: f32,
    pub(crate) processor_input: ProcessorInput,
    pub(crate) phrases: Phrases,
    /// The seed, if candidates are drawn.
    pub(crate) seed: Option<u64>,
    pub(crate) distinct_texts: Option<bool>,
}

impl BeamOptions {
    /// Keeps `width` beams alive, from 1 to [`MAX_BEAMS`].
    pub fn new(width: usize) -> Self {
        Self {
            width,
            results: 1,
            length_penalty: 1.0,
            early_stopping: EarlyStopping::default(),
            groups: 1,
            diversity_penalty: 0.0,
            temperature: 1.0,
            processor_input: ProcessorInput::default(),
            phrases: Phrases::default(),
            seed: None,
            distinct_texts: None,
        }
    }

    /// Returns up to `count` sequences, which is at most the width. The default is 1.
    #[must_use]
    pub fn results(self, count: usize) -> Self {
        Self { results: count, ..self }
    }

    /// Ranks by `total / length^exponent`, where the length counts the generated tokens and the end token.
    /// The default is 1; 0 favours short answers.
    #[must_use]
    pub fn length_penalty(self, exponent: f32) -> Self {
        Self { length_penalty: exponent, ..self }
    }

    /// Chooses when to stop before the length limit. The default is [`EarlyStopping::Heuristic`].
    #[must_use]
    pub fn early_stopping(self, early_stopping: EarlyStopping) -> Self {
        Self { early_stopping, ..self }
    }

    /// Splits the beams into `count` equal groups, each a search of its own. The default is 1.
    #[must_use]
    pub fn groups(self, count: usize) -> Self {
        Self { groups: count, ..self }
    }

    /// Lowers a token's value by `penalty` for each beam of an earlier [group](Self::groups) that took it in the same
    /// step. The default is 0.
    #[must_use]
    pub fn diversity_penalty(self, penalty: f32) -> Self {
        Self { diversity_penalty: penalty, ..self }
    }

    /// Divides the logits by `temperature` before the log-softmax. The default is 1.
    ///
    /// In [beam sampling](Self::sample) it divides the processed log-probabilities instead, as transformers does.
    #[must_use]
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Draws each step's candidates at random, as transformers' `do_sample` does with beams. The same `seed` and rows
    /// give the same results. Cuts such as top-k are [warpers](crate::BeamSearch::warper).
    ///
    /// It does not combine with groups or required phrases.
    #[must_use]
    pub fn sample(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Says whether the results must have different texts, if the stopper makes text. By default they must under a
    /// constraint that [judges the text alone](decode_core::Constraint::judges_text), as a grammar does.
    #[must_use]
    pub fn distinct_texts(self, distinct: bool) -> Self {
        Self { distinct_texts: Some(distinct), ..self }
    }

    /// Chooses what processors edit. The default is [`ProcessorInput::LogProbs`].
    #[must_use]
    pub fn processor_input(self, processor_input: ProcessorInput) -> Self {
        Self { processor_input, ..self }
    }

    /// Requires `phrase`, unbroken, anywhere in the generated tokens. Call it once for each phrase.
    #[must_use]
    pub fn require(self, phrase: impl AsRef<[TokenId]>) -> Self {
        self.require_any([phrase])
    }

    /// Requires at least one of `alternatives`, such as the forms of a word.
    #[must_use]
    pub fn require_any(mut self, alternatives: impl IntoIterator<Item: AsRef<[TokenId]>>) -> Self {
        self.phrases.add(alternatives);
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        let &Self { width, results, groups, length_penalty, diversity_penalty: penalty, temperature, .. } = self;
        for (option, value, in_range, expected) in [
            (Setting::LengthPenalty, length_penalty, true, "finite"),
            (Setting::DiversityPenalty, penalty, penalty >= 0.0, "finite and at least 0"),
            (Setting::Temperature, temperature, temperature > 0.0, "finite and above 0"),
        ] {
            if !(in_range && value.is_finite()) {
                return Err(Error::OutOfRange { option, value, expected });
            }
        }
        self.phrases.check()?;
        if width == 0 {
            Err(Error::NoBeams)
        } else if width > MAX_BEAMS {
            Err(Error::TooWide { width })
        } else if !width.is_multiple_of(groups) {
            Err(Error::UnevenGroups { width, groups })
        } else if !(1..=width).contains(&results) {
            Err(Error::ResultCount { results, width })
        } else if groups == 1 && penalty > 0.0 {
            Err(Error::PenaltyWithoutGroups { penalty })
        } else if self.seed.is_some() && groups > 1 {
            Err(Error::SamplingConflict { option: "beam groups" })
        } else if self.seed.is_some() && !self.phrases.is_empty() {
            Err(Error::SamplingConflict { option: "required phrases" })
        } else if self.max_beams() > MAX_BEAMS {
            Err(Error::TooManyPhraseBeams { width, beams: self.max_beams() })
        } else {
            Ok(())
        }
    }

    pub(crate) fn group_width(&self) -> usize {
        self.width / self.groups
    }

    /// What the logits are divided by before the log-softmax.
    pub(crate) fn logit_temperature(&self) -> f32 {
        if self.seed.is_some() { 1.0 } else { self.temperature }
    }

    /// The most beams that are alive at once.
    pub(crate) fn max_beams(&self) -> usize {
        self.width * (self.phrases.goal() + 1)
    }

    /// Whether to take every ending and stop only when nothing better can come. A beam pays for a required phrase
    /// when it says it, so until then its rank says little about its final score.
    pub(crate) fn is_exhaustive(&self) -> bool {
        !self.phrases.is_empty() && self.early_stopping != EarlyStopping::WhenFull
    }

    pub(crate) fn score(&self, total: f64, length: usize) -> f64 {
        // An extreme exponent can make the divisor 0, and 0 / 0 is NaN.
        if total == 0.0 { 0.0 } else { total / (length as f64).powf(self.length_penalty.into()) }
    }
}
