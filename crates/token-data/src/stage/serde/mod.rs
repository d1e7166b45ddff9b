//! A stage as a map of its `type` and its fields. Written out, so that every error can name the stage and the field.

mod field;

use std::collections::BTreeMap;

use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Kind, Rule, Stage};
use crate::{Chain, Dry, Penalties};
use field::{Field, Value};

/// Each stage with its defaults, and the fields that have none.
fn blanks() -> [(Stage, &'static [&'static str]); 28] {
    [
        (Stage::logit_bias([]), &["bias"]),
        (Stage::sequence_bias([([], 0.0); 0]), &["bias"]),
        (Stage::penalties(Penalties::new()), &[]),
        (Stage::repetition_penalty(1.0), &["penalty"]),
        (Stage::frequency_penalty(0.0), &["penalty"]),
        (Stage::presence_penalty(0.0), &["penalty"]),
        (Stage::dry(Dry::new(0.0)), &["multiplier"]),
        (Stage::no_repeat_ngram(0), &["n"]),
        (Stage::bad_words([[]; 0], []), &["words"]),
        (Stage::min_new_tokens(0, []), &["n", "end_tokens"]),
        (Stage::min_length(0, []), &["n", "end_tokens"]),
        (Stage::suppress_tokens([]), &["tokens"]),
        (Stage::begin_suppress_tokens([]), &["tokens"]),
        (Stage::top_k(0), &["k"]),
        (Stage::top_k_ties(0), &["k"]),
        (Stage::top_p(1.0), &["p"]),
        (Stage::min_p(0.0), &["p"]),
        (Stage::typical(1.0), &["p"]),
        (Stage::top_n_sigma(0.0), &["n"]),
        (Stage::top_h(1.0), &["h"]),
        (Stage::epsilon_cutoff(0.0), &["epsilon"]),
        (Stage::eta_cutoff(0.0), &["epsilon"]),
        (Stage::xtc(0.0, 0.1), &["probability"]),
        (Stage::temp(1.0), &["t"]),
        (Stage::temp_ext(1.0, 0.0, 1.0), &["t"]),
        (Stage::mirostat(5.0, 0.1, 100), &[]),
        (Stage::mirostat_v2(5.0, 0.1), &[]),
        (Stage::adaptive_p(0.0, 0.9), &["target"]),
    ]
}

fn fields(kind: &mut Kind) -> Vec<(&'static str, Field<'_>)> {
    use Field::{Biases, Count, CountOrOff, Flag, Ids, PhraseBiases, Phrases, Real, Window};
    match kind {
        Kind::Edit(Rule::LogitBias { bias }) => vec![("bias", Biases(bias))],
        Kind::Edit(Rule::SequenceBias { bias }) => vec![("bias", PhraseBiases(bias))],
        Kind::Edit(Rule::Penalties(Penalties { last_n, repeat, frequency, presence, count_prompt })) => vec![
            ("last_n", Window(last_n)),
            ("repeat", Real(repeat)),
            ("frequency", Real(frequency)),
            ("presence", Real(presence)),
            ("count_prompt", Flag(count_prompt)),
        ],
        Kind::Edit(
            Rule::RepetitionPenalty { penalty }
            | Rule::FrequencyPenalty { penalty }
            | Rule::PresencePenalty { penalty },
        ) => vec![("penalty", Real(penalty))],
        Kind::Edit(Rule::Dry(Dry { multiplier, base, allowed_length, last_n, breakers })) => vec![
            ("multiplier", Real(multiplier)),
            ("base", Real(base)),
            ("allowed_length", Count(allowed_length)),
            ("last_n", Window(last_n)),
            ("breakers", Phrases(breakers)),
        ],
        Kind::Edit(Rule::NoRepeatNgram { n }) => vec![("n", Count(n))],
        Kind::Edit(Rule::BadWords { words, end_tokens }) => {
            vec![("words", Phrases(words)), ("end_tokens", Ids(end_tokens))]
        }
        Kind::Edit(Rule::MinLength { n, end_tokens } | Rule::MinNewTokens { n, end_tokens }) => {
            vec![("n", Count(n)), ("end_tokens", Ids(end_tokens))]
        }
        Kind::Edit(Rule::SuppressTokens { tokens } | Rule::BeginSuppressTokens { tokens }) => {
            vec![("tokens", Ids(tokens))]
        }
        Kind::TopK { k } => vec![("k", CountOrOff(k))],
        Kind::TopKTies { k } => vec![("k", Count(k))],
        Kind::TopP { p, min_keep } | Kind::MinP { p, min_keep } | Kind::Typical { p, min_keep } => {
            vec![("p", Real(p)), ("min_keep", Count(min_keep))]
        }
        Kind::TopNSigma { n } => vec![("n", Real(n))],
        Kind::TopH { h } => vec![("h", Real(h))],
        Kind::EpsilonCutoff { epsilon, min_keep } | Kind::EtaCutoff { epsilon, min_keep } => {
            vec![("epsilon", Real(epsilon)), ("min_keep", Count(min_keep))]
        }
        Kind::Xtc { probability, threshold, min_keep } => {
            vec![("probability", Real(probability)), ("threshold", Real(threshold)), ("min_keep", Count(min_keep))]
        }
        Kind::Temp { t } => vec![("t", Real(t))],
        Kind::TempExt { t, delta, exponent } => {
            vec![("t", Real(t)), ("delta", Real(delta)), ("exponent", Real(exponent))]
        }
        Kind::Mirostat { tau, eta, m } => vec![("tau", Real(tau)), ("eta", Real(eta)), ("m", Count(m))],
        Kind::MirostatV2 { tau, eta } => vec![("tau", Real(tau)), ("eta", Real(eta))],
        Kind::AdaptiveP { target, decay } => vec![("target", Real(target)), ("decay", Real(decay))],
        Kind::Processor(_) | Kind::Custom(_) => Vec::new(),
    }
}

fn read(mut entries: BTreeMap<String, Value>) -> Result<Stage, String> {
    let types = || blanks().map(|(stage, _)| stage.name()).join(", ");
    let name = entries.remove("type").ok_or_else(|| format!("a stage has no `type`; give one of {}", types()))?;
    let blank = blanks().into_iter().find(|(stage, _)| matches!(&name, Value::Text(name) if name == stage.name()));
    let (mut stage, required) = blank.ok_or_else(|| format!("unknown stage type {name}; use one of {}", types()))?;

    let name = stage.name();
    let fields = fields(&mut stage.kind);
    if let Some(key) = entries.keys().find(|key| fields.iter().all(|(known, _)| known != key)) {
        let known: Vec<_> = fields.iter().map(|(known, _)| *known).collect();
        return Err(format!("stage `{name}` has no field `{key}`; its fields are {}", known.join(", ")));
    }
    for (key, mut field) in fields {
        match entries.get(key) {
            None | Some(Value::Null) if required.contains(&key) => return Err(format!("stage `{name}` needs `{key}`")),
            None | Some(Value::Null) => {}
            Some(value) => field
                .set(value)
                .ok_or_else(|| format!("stage `{name}`: `{key}` is {value}; it must be {}", field.expected()))?,
        }
    }
    Ok(stage)
}

impl<'de> Deserialize<'de> for Stage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Map(entries) => read(entries),
            other => Err(format!(r#"a stage is {other}; it must be a map such as {{"type": "top_k", "k": 40}}"#)),
        }
        .map_err(de::Error::custom)
    }
}

impl Serialize for Stage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.check().map_err(S::Error::custom)?;
        if let Kind::Processor(_) | Kind::Custom(_) = self.kind {
            return Err(S::Error::custom(format_args!(
                "stage `{}` is your own code and has no JSON form",
                self.name()
            )));
        }
        let mut kind = self.kind.clone();
        let fields = fields(&mut kind);
        let mut map = serializer.serialize_map(Some(fields.len() + 1))?;
        map.serialize_entry("type", self.name())?;
        fields.iter().try_for_each(|(key, field)| map.serialize_entry(key, field))?;
        map.end()
    }
}

/// A chain is read from a list of stages, and has a random seed.
impl<'de> Deserialize<'de> for Chain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::<Stage>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// A chain is written as the list of its stages, without its seed and history.
impl Serialize for Chain {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stages().serialize(serializer)
    }
}
