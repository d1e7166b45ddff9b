//! Beam search and greedy decoding against what transformers returned.

use std::path::{Path, PathBuf};

use decode_beam::{BeamOptions, BeamSearch, EarlyStopping};
use decode_checkpoint::Checkpoint;
use decode_core::row::LogSoftmax;
use decode_core::testing::HashLogits;
use decode_core::{Decoder, Model, Plain, Sequence, Stopper, TokenId};
use decode_cpu::CpuModel;
use decode_grammar::Compiler;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use token_data::{Chain, Preset, Processors, Stage, Warpers};

type Tokens = Vec<TokenId>;

#[derive(Deserialize)]
struct Case {
    name: String,
    model: String,
    hash: Option<Hash>,
    prompt_ids: Tokens,
    options: Options,
    expect: Expect,
    #[serde(default)]
    quirks: Vec<String>,
}

#[derive(Deserialize)]
struct Hash {
    seed: u64,
    vocab_size: usize,
    scale: f32,
    bias: Vec<(TokenId, f32)>,
}

#[derive(Deserialize)]
struct Options {
    max_new_tokens: usize,
    min_new_tokens: usize,
    eos_token_id: Option<Tokens>,
    pad_token_id: TokenId,
    num_beams: usize,
    num_return_sequences: usize,
    length_penalty: f32,
    early_stopping: serde_json::Value,
    repetition_penalty: f32,
    no_repeat_ngram_size: usize,
    bad_words_ids: Option<Vec<Tokens>>,
    num_beam_groups: usize,
    diversity_penalty: f32,
    force_words_ids: Option<Vec<Forced>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Forced {
    Phrase(Tokens),
    Any(Vec<Tokens>),
}

#[derive(Deserialize)]
struct Expect {
    sequences: Vec<Tokens>,
    scores: Vec<f32>,
    token_logprobs: [Vec<f32>; 1],
}

impl Forced {
    fn alternatives(&self) -> &[Tokens] {
        match self {
            Self::Phrase(phrase) => std::slice::from_ref(phrase),
            Self::Any(phrases) => phrases,
        }
    }
}

impl Case {
    fn logits(&self) -> HashLogits {
        let Hash { seed, vocab_size, scale, bias } = self.hash.as_ref().unwrap();
        let logits = HashLogits::new(*seed, *vocab_size).scale(*scale);
        bias.iter().fold(logits, |logits, &(token, value)| logits.bias(token, value))
    }

    fn run(&self, model: impl Model) -> Vec<Sequence> {
        let options = &self.options;
        let end_tokens = options.eos_token_id.clone().unwrap_or_default();
        let stopper = Stopper::new(options.max_new_tokens).end_tokens(end_tokens.clone());
        let mut stages = vec![
            Stage::repetition_penalty(options.repetition_penalty),
            Stage::bad_words(options.bad_words_ids.clone().unwrap_or_default(), end_tokens.clone()),
            Stage::min_new_tokens(options.min_new_tokens, end_tokens),
        ];
        stages.extend((options.no_repeat_ngram_size > 0).then(|| Stage::no_repeat_ngram(options.no_repeat_ngram_size)));
        let mut decoder = Decoder::new(model);
        if options.num_beams == 1 {
            let plain = Plain::new(Chain::greedy(stages).unwrap(), stopper);
            return decoder.generate(&self.prompt_ids, plain).unwrap().sequences;
        }
        let beams = BeamOptions::new(options.num_beams)
            .results(options.num_return_sequences)
            .length_penalty(options.length_penalty)
            .groups(options.num_beam_groups)
            .diversity_penalty(options.diversity_penalty)
            .early_stopping(early_stopping(&options.early_stopping));
        let beams = self.forced().fold(beams, BeamOptions::require_any);
        let search = BeamSearch::new(beams, stopper).unwrap().processor(Processors::new(stages).unwrap());
        decoder.generate(&self.prompt_ids, search).unwrap().sequences
    }

    fn forced(&self) -> impl Iterator<Item = &[Tokens]> {
        self.options.force_words_ids.iter().flatten().map(Forced::alternatives)
    }

    fn check(&self, found: &[Sequence], tolerance: f32) {
        let Self { name, expect, .. } = self;
        if self.options.force_words_ids.is_some() {
            let has = |phrase: &Tokens| found[0].tokens.windows(phrase.len()).any(|window| window == phrase);
            assert!(self.forced().all(|any| any.iter().any(has)) && !found[0].constraint_unmet, "{name}");
            let (score, expected) = (found[0].score, expect.scores[0]);
            assert!(score >= expected - tolerance * expected.abs().max(1.0), "{name}: {score} is below {expected}");
            return;
        }
        assert_eq!(tokens(found), expect.sequences, "{name}");
        assert_close(name, found.iter().map(|found| found.score), &expect.scores, tolerance);
        assert_close(name, found[0].logprobs.iter().copied(), &expect.token_logprobs[0], tolerance);
    }
}

fn early_stopping(value: &serde_json::Value) -> EarlyStopping {
    match value {
        serde_json::Value::Bool(true) => EarlyStopping::WhenFull,
        serde_json::Value::String(_) => EarlyStopping::Exact,
        _ => EarlyStopping::Heuristic,
    }
}

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

fn cases<C: DeserializeOwned>(name: &str) -> Vec<C> {
    #[derive(Deserialize)]
    struct File<C> {
        cases: Vec<C>,
    }
    serde_json::from_slice::<File<C>>(&std::fs::read(data(name)).unwrap()).unwrap().cases
}

fn tiny_model(name: &str) -> CpuModel {
    CpuModel::load(&Checkpoint::open(data("tiny").join(name)).unwrap()).unwrap()
}

fn hash_cases(quirks: &[&str], count: usize) -> Vec<Case> {
    let cases: Vec<_> = cases::<Case>("beam.json").into_iter().filter(|case| case.quirks == quirks).collect();
    assert_eq!(cases.len(), count);
    cases
}

fn tokens(found: &[Sequence]) -> Vec<Tokens> {
    found.iter().map(|found| found.tokens.clone()).collect()
}

fn assert_close(name: &str, found: impl Iterator<Item = f32>, expected: &[f32], tolerance: f32) {
    let found: Vec<_> = found.collect();
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{name}: {found:?}");
}

#[test]
fn the_hash_model_gives_the_reference_results() {
    for case in hash_cases(&[], 145) {
        case.check(&case.run(case.logits().model()), 1e-4);
    }
}

#[test]
fn tiny_checkpoints_give_the_reference_results() {
    let cases = cases::<Case>("tiny/expected.json");
    assert_eq!(cases.len(), 30);
    for cases in cases.chunk_by(|a, b| a.model == b.model) {
        let mut model = tiny_model(&cases[0].model);
        cases.iter().for_each(|case| case.check(&case.run(&mut model), 1e-3));
    }
}

#[test]
fn a_sequence_ends_with_the_end_token_that_ended_it() {
    for case in hash_cases(&["first_eos"], 2) {
        let found = case.run(case.logits().model());
        assert_close(&case.name, found.iter().map(|found| found.score), &case.expect.scores, 1e-4);
        assert_eq!(tokens(&found), slow_diverse_search(&case, false));

        let end_tokens = case.options.eos_token_id.as_ref().unwrap();
        let mut as_reported = tokens(&found);
        as_reported
            .iter_mut()
            .flatten()
            .filter(|token| end_tokens.contains(token))
            .for_each(|end| *end = end_tokens[0]);
        assert!(as_reported == case.expect.sequences && as_reported != tokens(&found), "{}", case.name);
    }
}

#[test]
fn a_done_group_does_not_penalise_the_padding_token() {
    for case in hash_cases(&["pad_penalty"], 2) {
        let (with_padding, without) = (slow_diverse_search(&case, true), slow_diverse_search(&case, false));
        assert!(with_padding == case.expect.sequences && with_padding != without, "{}", case.name);
        assert_eq!(tokens(&case.run(case.logits().model())), without, "{}", case.name);
    }
}

/// A case of `data/beam_sampling.py`. Its options are `generate`'s arguments, and those that are left out are off.
#[derive(Deserialize)]
struct SamplingCase {
    model: String,
    prompt_ids: Tokens,
    seed: u64,
    options: serde_json::Value,
    sequences: Vec<Tokens>,
    scores: Vec<f32>,
}

impl SamplingCase {
    /// The temperature can be an option of the search or a warper, and both must act alike.
    fn search(&self, temperature_is_a_warper: bool) -> BeamSearch {
        let count = |key: &str| self.options[key].as_u64().map(|count| count as usize);
        let real = |key: &str| self.options[key].as_f64().map(|value| value as f32);
        let end_tokens: Tokens = serde_json::from_value(self.options["eos_token_id"].clone()).unwrap_or_default();
        let processors = [
            real("repetition_penalty").map(Stage::repetition_penalty),
            count("no_repeat_ngram_size").map(Stage::no_repeat_ngram),
            count("min_new_tokens").map(|n| Stage::min_new_tokens(n, end_tokens.clone())),
        ];
        let warpers = [
            real("epsilon_cutoff").map(Stage::epsilon_cutoff),
            real("eta_cutoff").map(Stage::eta_cutoff),
            real("min_p").map(Stage::min_p),
            real("temperature").filter(|_| temperature_is_a_warper).map(Stage::temp),
            real("top_h").map(Stage::top_h),
            count("top_k").map(|k| Preset::Transformers.top_k(k)),
            real("top_p").map(Stage::top_p),
            real("typical_p").map(Stage::typical),
        ];
        let mut warpers: Vec<_> = warpers.into_iter().flatten().collect();
        Preset::Transformers.sort(&mut warpers);

        let options = BeamOptions::new(count("num_beams").unwrap())
            .sample(self.seed)
            .results(count("num_return_sequences").unwrap())
            .length_penalty(real("length_penalty").unwrap_or(1.0))
            .early_stopping(early_stopping(&self.options["early_stopping"]))
            .temperature(real("temperature").filter(|_| !temperature_is_a_warper).unwrap_or(1.0));
        BeamSearch::new(options, Stopper::new(count("max_new_tokens").unwrap()).end_tokens(end_tokens.clone()))
            .unwrap()
            .processor(Processors::new(processors.into_iter().flatten()).unwrap())
            .warper(Warpers::for_beams(warpers, end_tokens.len()).unwrap())
    }
}

#[test]
fn beam_sampling_gives_the_reference_results_from_the_same_draws() {
    let cases = cases::<SamplingCase>("beam_sampling.json");
    assert_eq!(cases.len(), 50);
    for cases in cases.chunk_by(|a, b| a.model == b.model) {
        let mut decoder = Decoder::new(tiny_model(&cases[0].model));
        for case in cases {
            for temperature_is_a_warper in [false, true] {
                let name = format!("{} with {}", case.model, case.options);
                let found = decoder.generate(&case.prompt_ids, case.search(temperature_is_a_warper)).unwrap().sequences;
                assert_eq!(tokens(&found), case.sequences, "{name}");
                assert_close(&name, found.iter().map(|found| found.score), &case.scores, 1e-3);
            }
        }
    }
}

/// Diverse beam search by full sorts, with no processors and the default length penalty and stop rule.
fn slow_diverse_search(case: &Case, done_groups_pad: bool) -> Vec<Tokens> {
    type List = Vec<(f32, Tokens)>;
    fn keep_best(list: &mut List, count: usize) {
        list.sort_by(|a, b| b.0.total_cmp(&a.0));
        list.truncate(count);
    }
    let (options, logits) = (&case.options, case.logits());
    let width = options.num_beams / options.num_beam_groups;
    let has_ended = |tokens: &Tokens| options.eos_token_id.iter().flatten().any(|end| tokens.last() == Some(end));
    let scored = |(total, tokens): &(f32, Tokens)| (total / tokens.len() as f32, tokens.clone());
    let mut groups: Vec<(List, List)> = vec![(vec![(0.0, vec![])], vec![]); options.num_beam_groups];
    for _ in 0..options.max_new_tokens {
        let mut taken = Vec::new();
        for (live, finished) in &mut groups {
            if live.is_empty() {
                taken.extend(vec![options.pad_token_id; if done_groups_pad { width } else { 0 }]);
                continue;
            }
            let mut pool = List::new();
            for (total, tokens) in &*live {
                let row = logits.row(&[&case.prompt_ids[..], tokens].concat());
                for (token, &logit) in (0..).zip(&row) {
                    let penalty = options.diversity_penalty * taken.iter().filter(|&&t| t == token).count() as f32;
                    pool.push((total + LogSoftmax::new(&row).of(logit) - penalty, [&tokens[..], &[token]].concat()));
                }
            }
            keep_best(&mut pool, usize::MAX);
            finished.extend(pool[..width].iter().filter(|candidate| has_ended(&candidate.1)).map(scored));
            keep_best(finished, width);
            *live = pool.iter().filter(|candidate| !has_ended(&candidate.1)).take(width).cloned().collect();
            taken.extend(live.iter().filter_map(|(_, tokens)| tokens.last()));
            if finished.get(width - 1).is_some_and(|worst| scored(&pool[0]).0 <= worst.0) {
                live.clear();
            }
        }
    }
    let mut all = List::new();
    for (live, mut finished) in groups {
        finished.extend(live.iter().map(scored));
        keep_best(&mut finished, width);
        all.extend(finished);
    }
    keep_best(&mut all, options.num_return_sequences);
    all.into_iter().map(|(_, tokens)| tokens).collect()
}

/// The tiny Llama with a compiler and a stopper for its tokenizer.
fn with_grammars() -> (Decoder<CpuModel>, Compiler, Stopper) {
    let checkpoint = Checkpoint::open(data("tiny/llama")).unwrap();
    let stopper = Stopper::new(32).end_tokens(checkpoint.end_tokens().to_vec()).text(checkpoint.tokenizer().clone());
    (Decoder::new(tiny_model("llama")), Compiler::new(checkpoint.tokenizer().clone()).unwrap(), stopper)
}

#[test]
fn beams_over_three_labels_return_each_once_whatever_the_minimum_length() {
    let (mut decoder, compiler, stopper) = with_grammars();
    let grammar = compiler.regex("positive|negative|neutral").unwrap();
    for last in 260..300 {
        for min_new_tokens in [0, 20] {
            let too_short = Stage::min_new_tokens(min_new_tokens, stopper.end_token_ids().to_vec());
            let search = BeamSearch::new(BeamOptions::new(5).results(5).distinct_texts(true), stopper.clone()).unwrap();
            let search = search.constraint(grammar.clone()).processor(Processors::new([too_short]).unwrap());
            let found = decoder.generate(&[0, last], search).unwrap().sequences;
            let mut texts: Vec<_> = found.iter().map(|found| &*found.text).collect();
            texts.sort_unstable();
            assert_eq!(texts, ["negative", "neutral", "positive"], "after token {last}");
        }
    }
}
