//! Samples JSON from a schema's grammar, and has the `jsonschema` crate judge it.

use std::sync::Arc;

use decode_core::{Constraint, ConstraintStatus, Rng, TokenId, TokenMask, TokenTable, Vocabulary};
use decode_grammar::{Compiler, Grammar};
use jsonschema::Validator;
use serde_json::Value;

/// Tokens that span lexemes or begin escapes, as a real vocabulary's do.
const WORDS: [&str; 14] =
    ["{\"", "\":", "\",", "\"}", "},", "],", "00", "99", ".0", "null", "\\\"", "\\\\", "\\u00", "é"];

/// What a sample takes first once it is long enough.
const CLOSERS: &[u8] = b"\"}]";

/// Bytes that a sample may lean towards, which drives numbers to their bounds and strings to repeats.
const FAVOURITES: [&[u8]; 8] = [b"", b"", b"0", b"9", b"-0.", b"-9.", b"a,\"", b"2-9"];

/// A sample is given up at this length. The largest double has 309 digits.
const MAX_TOKENS: usize = 1000;

/// Every decimal with up to this many digits is told apart from its neighbours by a double.
const DOUBLE_DIGITS: usize = f64::DIGITS as usize;

pub struct Judge {
    vocabulary: Arc<TokenTable>,
    pub compiler: Compiler,
}

impl Judge {
    pub fn new() -> Self {
        let mut vocabulary: TokenTable = (0..=u8::MAX).map(|byte| [byte]).collect();
        WORDS.iter().for_each(|word| vocabulary.push(word));
        let vocabulary = Arc::new(vocabulary);
        Self { compiler: Compiler::new(vocabulary.clone()).expect("the vocabulary has tokens"), vocabulary }
    }

    /// Draws `samples` texts and returns how many of them ended and were found valid. The error is the first fault.
    pub fn check(&self, schema: &Value, grammar: &Grammar, samples: usize, rng: &mut Rng) -> Result<usize, String> {
        let validator = validator(schema)?;
        let needs_exact_digits = schema.to_string().contains("multipleOf");
        let mut valid = 0;
        for _ in 0..samples {
            let Some(text) = self.sample(grammar.clone(), rng)? else { continue };
            match serde_json::from_str(&text) {
                Ok(value) if validator.is_valid(&value) => valid += 1,
                // The validator sees doubles, so it cannot find the remainder of a very long number.
                Ok(_) if needs_exact_digits && longest_number(&text) > DOUBLE_DIGITS => {}
                _ => return Err(format!("invalid output: {text}")),
            }
        }
        Ok(valid)
    }

    /// Whether the grammar has `text`.
    pub fn has(&self, grammar: &Grammar, text: &str) -> bool {
        let (mut grammar, mut rest) = (grammar.clone(), text.as_bytes());
        while !rest.is_empty() {
            let allowed = self.allowed(&mut grammar).unwrap_or_default();
            let Some(&token) = allowed.iter().find(|&&token| rest.starts_with(self.bytes(token))) else { return false };
            rest = &rest[self.bytes(token).len()..];
            if grammar.advance(token).is_err() {
                return false;
            }
        }
        grammar.status().is_ok_and(|status| status == ConstraintStatus::Met)
    }

    /// A text that ended, or `None` for one that was cut off.
    fn sample(&self, mut grammar: Grammar, rng: &mut Rng) -> Result<Option<String>, String> {
        let (favourites, enough) = (*pick(rng, &FAVOURITES), *pick(rng, &[0, 4, 12, 30, 60]));
        let mut text = Vec::new();
        for length in 0..MAX_TOKENS {
            let failure = |why: &str| format!("{why} after {}", String::from_utf8_lossy(&text));
            let status = grammar.status().map_err(|error| failure(&error.to_string()))?;
            let allowed = self.allowed(&mut grammar).map_err(|error| failure(&error.to_string()))?;
            if status == ConstraintStatus::Met && (length >= enough || allowed.is_empty()) {
                return String::from_utf8(text).map(Some).map_err(|error| error.to_string());
            }
            if allowed.is_empty() {
                return Err(failure("a dead end"));
            }
            let liked = if length >= enough { CLOSERS } else { favourites };
            let is_liked = |token: &TokenId| liked.contains(&self.bytes(*token)[0]);
            let liked: Vec<_> = allowed.iter().copied().filter(is_liked).collect();
            let follows_liking = !liked.is_empty() && rng.uniform() < 0.9;
            let token = *pick(rng, if follows_liking { &liked } else { &allowed });
            grammar.advance(token).map_err(|error| failure(&error.to_string()))?;
            text.extend(self.bytes(token));
        }
        Ok(None)
    }

    pub fn allowed(&self, grammar: &mut Grammar) -> decode_core::Result<Vec<TokenId>> {
        let mut mask = TokenMask::new(self.vocabulary.vocab_size());
        grammar.allowed(&mut mask)?;
        Ok(mask.iter().collect())
    }

    pub fn bytes(&self, token: TokenId) -> &[u8] {
        self.vocabulary.bytes(token)
    }
}

pub fn validator(schema: &Value) -> Result<Validator, String> {
    let built = jsonschema::draft202012::options().should_validate_formats(true).build(schema);
    built.map_err(|error| format!("the validator refuses the schema: {error}"))
}

pub fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.next_u64() as usize % items.len()]
}

fn longest_number(text: &str) -> usize {
    let numbers = text.split(|char: char| !char.is_ascii_digit() && char != '.');
    numbers.map(|number| number.replace('.', "").trim_start_matches('0').len()).max().unwrap_or(0)
}
