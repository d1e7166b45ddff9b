//! What llama.cpp and transformers gave.

use decode_core::testing::HashLogits;
use decode_core::{Decoder, Plain, Stopper};
use serde_json::{Value, from_value};
use token_data::{Chain, Stage, TokenId};

use crate::common::{Shares, applied, listed, real_row};

fn cases() -> Vec<Value> {
    let files = [include_str!("../data/samplers.json"), include_str!("../data/stages.json")];
    files.into_iter().flat_map(|file| serde_json::from_str::<Vec<Value>>(file).unwrap()).collect()
}

fn logits(value: &Value) -> Vec<f32> {
    match value.as_array() {
        Some(list) => list.iter().map(|logit| logit.as_f64().map_or(f32::NEG_INFINITY, |logit| logit as f32)).collect(),
        None => real_row(value["row"].as_u64().unwrap() as usize).to_vec(),
    }
}

fn check_cases(list: impl Fn(&mut Chain, &[f32]) -> Shares) {
    let cases = cases();
    assert_eq!(cases.len(), 211 + 84);
    for case in cases {
        let (name, expect) = (&case["name"], &case["expect"]);
        let mut chain: Chain = from_value(case["chain"].clone()).unwrap();
        chain.start(&from_value::<Vec<TokenId>>(case["history"].clone()).unwrap());
        for step in case["steps"].as_array().into_iter().flatten() {
            list(&mut chain, &logits(&step["logits"]));
            chain.commit(step["picked"].as_u64().unwrap() as TokenId);
            if let Some(expected) = step["mu"].as_f64() {
                let mu = f64::from(chain.mu().unwrap());
                assert!((mu - expected).abs() < 1e-3, "{name}: mu is {mu}");
            }
        }

        let shares = list(&mut chain, &logits(&case["logits"]));
        let exact = || [expect["count"].as_u64().unwrap() as usize; 2];
        let [least, most] = from_value(expect["count_range"].clone()).unwrap_or_else(|_| exact());
        assert!((least..=most).contains(&shares.len()), "{name}: {} tokens, not {least} to {most}", shares.len());
        let tolerance = expect["tolerance"].as_f64().unwrap_or(1e-4) as f32;
        for (token, want) in from_value::<Vec<(TokenId, f32)>>(expect["top"].clone()).unwrap() {
            let got = shares.get(&token).copied().unwrap_or(0.0);
            assert!((got - want).abs() <= 1e-6 + tolerance * want, "{name}: token {token} has {got}, not {want}");
        }
    }
}

#[test]
fn the_fast_path_matches_every_sampler_case() {
    check_cases(listed);
}

#[test]
fn the_plain_path_matches_every_sampler_case() {
    check_cases(applied);
}

#[test]
fn every_chain_is_written_with_the_fields_it_was_read_from() {
    for case in cases() {
        let chain: Chain = from_value(case["chain"].clone()).unwrap();
        let written: Vec<Value> = serde_json::from_str(&serde_json::to_string(&chain).unwrap()).unwrap();
        let read = case["chain"].as_array().unwrap();
        assert_eq!(written.len(), read.len());
        for (written, read) in written.iter().zip(read).filter(|(_, read)| read["k"] != -1) {
            read.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&written[key], value, "{read}"));
        }
    }
}

#[test]
fn greedy_chains_match_transformers() {
    let file: Value = serde_json::from_str(include_str!("../../../../xtask/tests/data/beam.json")).unwrap();
    let cases: Vec<_> = file["cases"].as_array().unwrap().iter().filter(|c| c["options"]["num_beams"] == 1).collect();
    assert_eq!(cases.len(), 19);
    for case in cases {
        let (hash, options) = (&case["hash"], &case["options"]);
        let count = |value: &Value| value.as_u64().unwrap() as usize;
        let unbiased = HashLogits::new(hash["seed"].as_u64().unwrap(), count(&hash["vocab_size"]))
            .scale(hash["scale"].as_f64().unwrap() as f32);
        let bias: Vec<(TokenId, f32)> = from_value(hash["bias"].clone()).unwrap();
        let model = bias.into_iter().fold(unbiased, |logits, (token, value)| logits.bias(token, value)).model();

        let end_tokens: Vec<TokenId> = from_value(options["eos_token_id"].clone()).unwrap_or_default();
        let bad_words: Vec<Vec<TokenId>> = from_value(options["bad_words_ids"].clone()).unwrap_or_default();
        let mut stages = vec![
            Stage::repetition_penalty(options["repetition_penalty"].as_f64().unwrap() as f32),
            Stage::bad_words(bad_words, end_tokens.clone()),
            Stage::min_new_tokens(count(&options["min_new_tokens"]), end_tokens.clone()),
        ];
        stages.extend(Some(count(&options["no_repeat_ngram_size"])).filter(|&n| n > 0).map(Stage::no_repeat_ngram));
        let stopper = Stopper::new(count(&options["max_new_tokens"])).end_tokens(end_tokens);
        let prompt: Vec<TokenId> = from_value(case["prompt_ids"].clone()).unwrap();

        let output =
            Decoder::new(model).generate(&prompt, Plain::new(Chain::greedy(stages).unwrap(), stopper)).unwrap();
        let expected: Vec<TokenId> = from_value(case["expect"]["sequences"][0].clone()).unwrap();
        assert_eq!(output.sequences[0].tokens, expected, "{}", case["name"]);
    }
}
