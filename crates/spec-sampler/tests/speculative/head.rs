//! A trained head's guesses: alone, joined with a drafter's, in batches, and against a made-up clock.

use std::time::Duration;

use decode_core::testing::{HashLogits, RecurrentModel, WithHead, finish_all};
use decode_core::{
    Decoder, Draft, DraftLimits, Drafter, HeadLevel, History, Model, Node, Output, Prompt, Result, Scheduler,
    SideBySide, Start, Step, Strategy, TokenId, row,
};
use spec_sampler::{DraftHead, DraftSizer, Speculative};

use crate::support::{VOCAB, fixed, greedy, logits, run};

/// The model's next token after `path`, or where a source is `wrong` one that is `offset` from it.
fn guess(path: &[TokenId], is_wrong: bool, offset: TokenId) -> TokenId {
    (row::argmax(&logits().row(path)).unwrap() + if is_wrong { offset } else { 0 }) % VOCAB as TokenId
}

/// A number from 0 to 1 that depends on `path` and `seed` alone.
fn luck(seed: u64, path: &[TokenId]) -> f32 {
    HashLogits::new(seed, 1).row(path)[0] / 8.0 + 0.5
}

/// A head that is very sure of itself, and right where `is_right` says. Where it is not, its second guess may be.
fn head(is_right: impl Fn(&[TokenId]) -> bool, has_second: bool) -> impl FnMut(&[TokenId]) -> Vec<f32> {
    move |path| {
        let mut row = vec![0.0; VOCAB];
        row[guess(path, false, 0) as usize] = if has_second { 3.5 } else { -9.0 };
        row[guess(path, !is_right(path), 1) as usize] = 5.0;
        row
    }
}

/// Knows the text in stretches of 8 tokens, and says how sure it is.
struct Copying;

impl Drafter for Copying {
    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.draft_below_guesses(history, limits, draft)
    }

    fn draft_below_guesses(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        let (mut path, mut score) = ([history.tokens(), &draft.tree().tokens()[1..]].concat(), 1.0);
        for _ in 0..limits.nodes.min(limits.depth) {
            let knows = path.len() % 16 < 8;
            score *= if knows { 0.95 } else { 0.1 };
            path.push(guess(&path, !knows, 2));
            if score >= limits.min_score {
                draft.push(path[path.len() - 1], draft.guesses(), score)?;
            }
        }
        Ok(())
    }
}

fn half_right() -> impl Model {
    WithHead::new(logits().model(), head(|path| luck(9, path) < 0.6, true))
}

#[test]
fn a_chain_takes_the_steps_that_the_heads_best_guesses_imply() {
    let plain = run(logits().model(), greedy(41)).sequences;
    let steps = |is_right: fn(&[TokenId]) -> bool| {
        let mut decoder = Decoder::new(WithHead::new(logits().model(), head(is_right, true)));
        let output = decoder.generate(&[1], fixed(greedy(41), (), 3).branching(1).head(DraftHead::new())).unwrap();
        assert_eq!(output.sequences, plain);
        assert!(decoder.model().levels().iter().all(|&nodes| nodes == 1));
        (output.stats.model_calls - 1, decoder.model().levels().len())
    };
    assert_eq!(steps(|_| true), (10, 30));
    assert_eq!(steps(|path| path.len() % 2 == 0).0, 20);
    assert_eq!(steps(|_| false).0, 40);
}

#[test]
fn a_tree_beats_a_chain_and_the_joined_tree_beats_each_source() {
    let plain = run(logits().model(), greedy(400)).sequences;
    let calls = |output: Output| {
        assert_eq!(output.sequences, plain);
        output.stats.model_calls
    };
    let chain = calls(run(half_right(), fixed(greedy(400), (), 7).branching(1).head(DraftHead::new())));
    let tree = calls(run(half_right(), fixed(greedy(400), (), 7).head(DraftHead::new())));
    let copied = calls(run(half_right(), fixed(greedy(400), Copying, 7)));
    let joined = calls(run(half_right(), fixed(greedy(400), Copying, 7).head(DraftHead::new())));
    assert!(tree < chain && joined < tree && joined < copied, "{chain} {tree} {copied} {joined}");
}

#[test]
fn requests_and_samples_share_each_level() {
    let (shared, model) =
        (DraftHead::new(), WithHead::new(RecurrentModel::new(logits().model(), 1), head(|_| true, false)));
    let samples =
        || SideBySide::new([12, 21].map(|count| fixed(greedy(count), (), 2).branching(1).head(shared.clone())));
    let mut scheduler = Scheduler::new(Decoder::new(model));
    let prompts = [vec![1], vec![2, 3, 4], vec![2, 3, 5]];
    for prompt in &prompts {
        scheduler.submit(Prompt::new(prompt.clone()), samples()).unwrap();
    }
    for (prompt, output) in prompts.iter().zip(finish_all(&mut scheduler)) {
        let plain = Decoder::new(logits().model()).generate(prompt, SideBySide::new([12, 21].map(greedy))).unwrap();
        let output = output.unwrap();
        assert_eq!((output.sequences, output.stats.model_calls), (plain.sequences, 8));
    }
    assert_eq!(scheduler.model().levels()[..4], [6; 4]);
}

#[test]
fn a_model_without_a_head_and_a_driver_that_never_asks_it_still_decode() {
    let plain = run(logits().model(), greedy(30)).sequences;
    assert_eq!(run(logits().model(), fixed(greedy(30), Copying, 4).head(DraftHead::new())).sequences, plain);
    let strategy = fixed(greedy(30), Copying, 4).head(DraftHead::new());
    assert_eq!(drive(half_right(), strategy, None).1.sequences, plain);
}

/// The time of a plain step, which dwarfs the real time of drafting.
const STEP: Duration = Duration::from_secs(10);

/// Runs `strategy` on a machine where a further node costs a tenth of a step, and the first and the later levels of the
/// head these shares of one. Returns the time in plain steps.
fn drive(mut model: impl Model, mut strategy: impl Strategy, levels: Option<[f64; 2]>) -> (f64, Output) {
    strategy.start(Start::new(&[1], Node::new(1, None), model.limits())).unwrap();
    let mut time = 0.0;
    while !strategy.nodes().is_empty() {
        let cost = 0.9 + 0.1 * strategy.nodes().len() as f64;
        let mut step = Step::new(model.extend(strategy.nodes()).unwrap());
        step.model_time = STEP.mul_f64(cost);
        strategy.advance(step).unwrap();
        time += cost;
        let mut costs =
            levels.iter().flat_map(|&[first, later]| std::iter::once(first).chain(std::iter::repeat(later)));
        while let Some(cost) = costs.next().filter(|_| !strategy.head_nodes().is_empty()) {
            let guesses = model.guess(strategy.head_nodes(), HeadLevel::GUESSES_PER_NODE).unwrap();
            strategy.take_guesses(HeadLevel::new(&guesses, STEP.mul_f64(cost))).unwrap();
            time += cost;
        }
        model.retain(&[strategy.tip().unwrap()]).unwrap();
    }
    (time, strategy.finish().unwrap())
}

/// An adaptive sizer and a head that learn from one request after another.
#[derive(Default)]
struct Learner {
    sizer: DraftSizer,
    head: DraftHead,
}

impl Learner {
    /// The time for each token, in plain steps, with a head that is right this share of the time.
    fn time(&self, drafter: impl Drafter, share: f32, levels: Option<[f64; 2]>) -> f64 {
        let model = WithHead::new(logits().model(), head(move |path| luck(9, path) < share, false));
        let mut strategy = Speculative::new(greedy(300), drafter).sizer(self.sizer.clone());
        if levels.is_some() {
            strategy = strategy.head(self.head.clone());
        }
        drive(model, strategy, levels).0 / 300.0
    }
}

#[test]
fn a_head_that_is_always_wrong_comes_to_cost_next_to_nothing_and_is_seen_to_recover() {
    let levels = Some([0.08, 0.08]);
    let (alone, joined, without) = (Learner::default(), Learner::default(), Learner::default());
    let round = || [alone.time((), 0.0, levels), joined.time(Copying, 0.0, levels) / without.time(Copying, 0.0, None)];
    let ratios = [round(), round()][1];
    assert!(ratios.iter().all(|&ratio| ratio < 1.015), "{ratios:?}");
    let recovering = [(); 3].map(|()| alone.time((), 0.9, levels));
    assert!(recovering[2] < 0.6, "{recovering:?}");
}

#[test]
fn a_head_runs_as_deep_as_pays() {
    // A cheap head, one that fills a block in one dear pass, and one that costs more than it can save.
    for (levels, slowest) in [([0.05, 0.05], 0.58), ([0.6, 0.001], 0.68), ([1.5, 1.5], 1.02)] {
        let learner = Learner::default();
        let times = [(); 2].map(|()| learner.time((), 0.8, Some(levels)));
        assert!(times[1] < slowest, "{levels:?}: {times:?}");
    }
}
