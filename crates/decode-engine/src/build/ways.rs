//! The parts of each way of decoding that need the model's vocabulary.

use decode_beam::{BeamOptions, BeamSearch, MAX_BEAMS};
use decode_core::Stopper;
use token_data::{Chain, Processors, Stage, Warpers};

use super::Builder;
use super::drafts::Drafts;
use super::recipe::{Samples, Search, Way};
use crate::error::Blame;
use crate::plan::{Beams, Method, Sampling};
use crate::{Error, Key, Result};

impl Builder {
    pub(super) fn way(
        &self,
        method: &Method,
        processors: Vec<Stage>,
        stopper: &Stopper,
        drafts: &Drafts,
    ) -> Result<Way> {
        match method {
            &Method::Sequences(ref sampling, speculation) => {
                drafts.check(speculation)?;
                let (chain, drafts) = (self.chain(sampling, processors)?, drafts.clone());
                let Sampling { count, seed, .. } = *sampling;
                Ok(Way::Samples(Box::new(Samples { chain, count, seed, speculation, drafts })))
            }
            Method::Beams(beams) => Ok(Way::Search(Box::new(self.search(beams, processors, stopper)?))),
            Method::Choices(texts) => self.choices(texts),
        }
    }

    fn chain(&self, sampling: &Sampling, mut stages: Vec<Stage>) -> Result<Chain> {
        let Some(own) = &sampling.stages else { return Chain::greedy(stages).blame(Key::Chain) };
        for (index, stage) in own.iter().enumerate() {
            stage.check_vocab_size(self.limits.vocab_size).blame(format!("chain[{index}]"))?;
        }
        stages.extend(own.iter().cloned());
        Chain::new(stages).blame(Key::Chain)
    }

    fn search(&self, beams: &Beams, stages: Vec<Stage>, stopper: &Stopper) -> Result<Search> {
        let options = self.require_words(beams.options.clone(), &beams.words)?;
        BeamSearch::new(options.clone(), Stopper::new(1)).map_err(|error| Beams::blame(error, Key::ForceWords))?;
        let processors = (!stages.is_empty()).then(|| Processors::new(stages).map_err(decode_core::Error::from));
        let end_tokens = stopper.end_token_ids().len();
        let warpers = (!beams.cuts.is_empty()).then(|| Warpers::for_beams(beams.cuts.clone(), end_tokens));
        // A search keeps its beams for each count of required tokens, and no token is shorter than a byte.
        let longest = |words: &Vec<String>| words.iter().map(|word| word.len() + 1).max().unwrap_or(0);
        let required = beams.required_ids + beams.words.iter().map(longest).sum::<usize>();
        Ok(Search {
            options,
            width: beams.width.saturating_mul(required + 1).min(MAX_BEAMS),
            results: beams.results,
            processors: processors.transpose()?,
            warpers: warpers.transpose().blame(Key::DoSample)?,
        })
    }

    fn require_words(&self, mut options: BeamOptions, phrases: &[Vec<String>]) -> Result<BeamOptions> {
        let key = Key::ForceWords;
        self.prompts.check_bytes(key, phrases.iter().flatten().map(String::len).sum())?;
        for words in phrases {
            let mut alternatives = Vec::new();
            for word in words {
                if word.is_empty() {
                    return Err(Error::bad_value(key, "a phrase is empty; remove it"));
                }
                self.prompts.check_length(key, word)?;
                // In running text a word follows a space, and has other tokens then.
                let spaced = (!word.starts_with(char::is_whitespace)).then(|| format!(" {word}"));
                for text in spaced.iter().chain([word]) {
                    let tokens = self.tokenizer().tokenize(text);
                    alternatives.push(tokens.ok_or_else(|| format!("no tokens spell {text:?}")).blame(key)?);
                }
            }
            options = options.require_any(alternatives);
        }
        Ok(options)
    }

    fn choices(&self, texts: &[String]) -> Result<Way> {
        let (compiler, mut choices) = (self.grammars.compiler()?, Vec::new());
        for (index, text) in texts.iter().enumerate() {
            self.prompts.check_length(Key::Choices, text)?;
            choices.push(compiler.literal_tokens(text).blame(format!("choices[{index}]"))?);
        }
        Ok(Way::Choices(choices))
    }
}
