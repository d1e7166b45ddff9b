//! What a stage is: its settings, their checks and their serialised form.

mod check;
mod custom;
mod kind;
mod processor;
#[cfg(feature = "serde")]
mod serde;

pub use custom::CustomStage;
pub(crate) use kind::{Kind, Rule};
pub(crate) use processor::SharedProcessor;

use crate::{Dry, Penalties, Processor, TokenId};

/// One step of a [`Chain`](crate::Chain). Its settings are checked when the chain is built.
///
/// Below, `p` is the softmax over the candidates that reach the stage, and `H` is its entropy in nats.
#[derive(Clone, Debug)]
pub struct Stage {
    kind: Kind,
    /// A `min_keep` given to a stage that has none, kept so that building can refuse it.
    stray_min_keep: Option<usize>,
}

impl Stage {
    /// Keeps the `k` largest logits. 0 turns it off.
    pub fn top_k(k: usize) -> Self {
        Self::of(Kind::TopK { k })
    }

    /// Keeps every logit that reaches the `k`-th largest, as transformers' top-k does.
    pub fn top_k_ties(k: usize) -> Self {
        Self::of(Kind::TopKTies { k })
    }

    /// Keeps the likeliest tokens, up to and including the one at which their sum reaches `p`. 1 turns it off.
    pub fn top_p(p: f32) -> Self {
        Self::of(Kind::TopP { p, min_keep: 0 })
    }

    /// Keeps the tokens that are at least `p` times as likely as the best. 0 turns it off.
    pub fn min_p(p: f32) -> Self {
        Self::of(Kind::MinP { p, min_keep: 0 })
    }

    /// Keeps the tokens whose surprise is nearest `H`, until their sum passes `p`. 1 turns it off.
    pub fn typical(p: f32) -> Self {
        Self::of(Kind::Typical { p, min_keep: 0 })
    }

    /// Bans logits more than `n` standard deviations below the largest. 0 turns it off.
    pub fn top_n_sigma(n: f32) -> Self {
        Self::of(Kind::TopNSigma { n })
    }

    /// transformers' top-h. Of the 100 likeliest tokens, normalised among themselves, it keeps the best for as long as
    /// their terms `-p ln p` sum to at most `h` times the sum of all 100. The very best always stays.
    pub fn top_h(h: f32) -> Self {
        Self::of(Kind::TopH { h })
    }

    /// Keeps the tokens whose probability reaches `epsilon`.
    pub fn epsilon_cutoff(epsilon: f32) -> Self {
        Self::of(Kind::EpsilonCutoff { epsilon, min_keep: 0 })
    }

    /// Keeps the tokens whose probability reaches `min(epsilon, sqrt(epsilon) * exp(-H))`.
    pub fn eta_cutoff(epsilon: f32) -> Self {
        Self::of(Kind::EtaCutoff { epsilon, min_keep: 0 })
    }

    /// With chance `probability`, removes all but the least likely of the tokens whose `p` reaches `threshold`.
    pub fn xtc(probability: f32, threshold: f32) -> Self {
        Self::of(Kind::Xtc { probability, threshold, min_keep: 0 })
    }

    /// Divides the logits by the temperature `t`. At 0 or below, only the best token is left.
    pub fn temp(t: f32) -> Self {
        Self::of(Kind::Temp { t })
    }

    /// Dynamic temperature: from `max(0, t - delta)` up to `t + delta`, by `(H / ln N)^exponent` for `N` candidates.
    pub fn temp_ext(t: f32, delta: f32, exponent: f32) -> Self {
        Self::of(Kind::TempExt { t, delta, exponent })
    }

    /// Mirostat 1: a top-k that steers the surprise towards `tau` bits at the rate `eta`, by a Zipf law fitted to the
    /// `m` best tokens. It must be the last stage.
    pub fn mirostat(tau: f32, eta: f32, m: usize) -> Self {
        Self::of(Kind::Mirostat { tau, eta, m })
    }

    /// Mirostat 2: a limit on surprise that steers it towards `tau` bits at the rate `eta`. It must be the last stage.
    pub fn mirostat_v2(tau: f32, eta: f32) -> Self {
        Self::of(Kind::MirostatV2 { tau, eta })
    }

    /// llama.cpp's adaptive-p: favours the tokens whose probability is near `target`, and aims higher or lower as the
    /// moving average of the drawn tokens' probabilities strays from it. That average remembers about
    /// `1 / (1 - decay)` tokens; llama.cpp's default is 0.9. A negative target turns it off.
    ///
    /// It must be the last stage. Put a mild cut such as min-p before it, as it gives every candidate a fair chance.
    pub fn adaptive_p(target: f32, decay: f32) -> Self {
        Self::of(Kind::AdaptiveP { target, decay })
    }

    /// Adds a value to each listed token's logit. Minus infinity bans the token.
    pub fn logit_bias(bias: impl IntoIterator<Item = (TokenId, f32)>) -> Self {
        Self::edit(Rule::LogitBias { bias: bias.into_iter().collect() })
    }

    /// Adds a value to the logit of a sequence's last token when the history ends with the rest of it.
    pub fn sequence_bias(bias: impl IntoIterator<Item = (impl Into<Vec<TokenId>>, f32)>) -> Self {
        let bias = bias.into_iter().map(|(sequence, value)| (sequence.into(), value)).collect();
        Self::edit(Rule::SequenceBias { bias })
    }

    /// llama.cpp's repeat, frequency and presence penalties.
    pub fn penalties(penalties: Penalties) -> Self {
        Self::edit(Rule::Penalties(penalties))
    }

    /// transformers' penalty: [`Penalties::repeat`] over the whole history, prompt included. 1 turns it off.
    pub fn repetition_penalty(penalty: f32) -> Self {
        Self::edit(Rule::RepetitionPenalty { penalty })
    }

    /// OpenAI's penalty: subtracts `penalty` for each time that a token was generated. The prompt does not count.
    pub fn frequency_penalty(penalty: f32) -> Self {
        Self::edit(Rule::FrequencyPenalty { penalty })
    }

    /// OpenAI's penalty: subtracts `penalty` once from each token that was generated. The prompt does not count.
    pub fn presence_penalty(penalty: f32) -> Self {
        Self::edit(Rule::PresencePenalty { penalty })
    }

    /// Penalises the tokens that would extend a repeat.
    pub fn dry(dry: Dry) -> Self {
        Self::edit(Rule::Dry(dry))
    }

    /// Bans each token that would complete a run of `n` that the history, prompt included, already holds.
    pub fn no_repeat_ngram(n: usize) -> Self {
        Self::edit(Rule::NoRepeatNgram { n })
    }

    /// Bans a word's last token when the history ends with the rest of it. A word that is just one of `end_tokens` is
    /// not banned.
    pub fn bad_words(
        words: impl IntoIterator<Item = impl Into<Vec<TokenId>>>,
        end_tokens: impl IntoIterator<Item = TokenId>,
    ) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self::edit(Rule::BadWords { words, end_tokens: end_tokens.into_iter().collect() })
    }

    /// Bans `end_tokens` until `n` tokens have been generated.
    pub fn min_new_tokens(n: usize, end_tokens: impl IntoIterator<Item = TokenId>) -> Self {
        Self::edit(Rule::MinNewTokens { n, end_tokens: end_tokens.into_iter().collect() })
    }

    /// Bans `end_tokens` until the prompt and the generated tokens together number `n`.
    pub fn min_length(n: usize, end_tokens: impl IntoIterator<Item = TokenId>) -> Self {
        Self::edit(Rule::MinLength { n, end_tokens: end_tokens.into_iter().collect() })
    }

    /// Bans `tokens`.
    pub fn suppress_tokens(tokens: impl IntoIterator<Item = TokenId>) -> Self {
        Self::edit(Rule::SuppressTokens { tokens: tokens.into_iter().collect() })
    }

    /// Bans `tokens` as the first generated token.
    pub fn begin_suppress_tokens(tokens: impl IntoIterator<Item = TokenId>) -> Self {
        Self::edit(Rule::BeginSuppressTokens { tokens: tokens.into_iter().collect() })
    }

    /// A [`Processor`] of your own, so that one type serves sampling and beam search. It sees a whole row, in which
    /// what a mask or an earlier stage has removed is minus infinity, and it cannot bring such a token back.
    ///
    /// Clones of the stage share the processor, and take turns on it.
    ///
    /// ```
    /// use token_data::{Chain, History, Processor, Processors, Stage};
    ///
    /// struct NeverTwice;
    ///
    /// impl Processor for NeverTwice {
    ///     fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
    ///         if let Some(&last) = history.tokens().last() {
    ///             row[last as usize] = f32::NEG_INFINITY;
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let stage = Stage::processor(NeverTwice);
    /// let for_beams = Processors::new([stage.clone()])?;
    /// let mut chain = Chain::greedy([stage])?;
    /// chain.start(&[1]);
    /// assert_eq!(chain.sample(&[1.0, 9.0, 2.0])?, 2);
    /// # Ok::<(), token_data::Error>(())
    /// ```
    pub fn processor(processor: impl Processor + 'static) -> Self {
        Self::of(Kind::Processor(SharedProcessor::new(processor)))
    }

    /// A stage of your own, which works on the candidates and can follow the sequence.
    pub fn custom(stage: impl CustomStage) -> Self {
        Self::of(Kind::Custom(Box::new(stage)))
    }

    /// Makes top-p, min-p, typical, epsilon, eta or XTC leave at least `count` candidates. The default acts as 1.
    /// Any other stage is refused with it.
    #[must_use]
    pub fn min_keep(mut self, count: usize) -> Self {
        match self.kind.min_keep_mut() {
            Some(min_keep) => *min_keep = count,
            None => self.stray_min_keep = Some(count),
        }
        self
    }

    /// The stage's `type` in JSON, which is also its constructor's name.
    pub fn name(&self) -> &'static str {
        self.kind.name()
    }

    /// Whether this is a penalty, a bias, a ban or a [`Processor`], which [`Processors`](crate::Processors) can run.
    pub fn is_processor(&self) -> bool {
        matches!(self.kind, Kind::Edit(_) | Kind::Processor(_))
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.kind
    }

    fn of(kind: Kind) -> Self {
        Self { kind, stray_min_keep: None }
    }

    fn edit(rule: Rule) -> Self {
        Self::of(Kind::Edit(rule))
    }
}
