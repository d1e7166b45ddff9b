//! The scheduler: waiting, pausing, scopes, cancelling, and the strategies that wrap others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use decode_core::testing::{Recorder, finish_all, scripted_model};
use decode_core::{
    Decoder, Error, FinishReason, Greedy, Healing, Limits, Model, Node, NodeId, Output, Plain, Prompt, Result, Rows,
    Scheduler, Scope, SideBySide, Stopper, Strategy, TokenTable,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{VOCAB, greedy_tokens, model, plain, prompt_logprobs};

/// Runs every request to its end, checks that the updates add up to the answers, and returns those in order.
fn drain<S: Strategy>(scheduler: &mut Scheduler<impl Model, S>) -> Vec<Result<Output>> {
    let (mut streamed, mut outcomes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for _ in 0..10_000 {
        for update in scheduler.step() {
            let tokens = streamed.entry(update.id).or_default();
            tokens.extend(update.tokens);
            if let Some(Ok(output)) = &update.outcome {
                assert_eq!(*tokens, output.sequences[0].tokens);
            }
            outcomes.extend(update.outcome.map(|outcome| (update.id, outcome)));
        }
        if scheduler.is_empty() {
            return outcomes.into_values().collect();
        }
    }
    panic!("the requests never ended");
}

#[test]
fn a_request_that_waited_starts_from_the_turn_before_it() {
    let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB)))).batch_size(1);
    scheduler.submit(Prompt::new([1, 2, 3]), plain(3)).unwrap();
    assert!(!scheduler.has_room());
    let chat = [&[1, 2, 3][..], &greedy_tokens(&[1, 2, 3], 3), &[5, 5]].concat();
    scheduler.submit(Prompt::new(chat), plain(3)).unwrap();
    assert_eq!(drain(&mut scheduler)[1].as_ref().unwrap().stats.cached_tokens, 5);
}

#[test]
fn a_chats_earlier_turn_gives_way_before_another_chat() {
    let mut decoder = Decoder::new(model(Limits::new(VOCAB))).remember(2);
    let mut chats = [vec![1; 6], vec![2; 6]];
    let mut cached = Vec::new();
    for chat in [0, 1, 1, 0] {
        let output = decoder.generate(&chats[chat], plain(3)).unwrap();
        cached.push(output.stats.cached_tokens);
        chats[chat].extend(output.sequences[0].tokens.iter().chain(&[4, 4]));
    }
    assert_eq!(cached, [0, 0, 8, 8]);
}

#[test]
fn scopes_share_no_prefix_in_turn_or_together() {
    for batch_size in [1, 4] {
        let decoder = Decoder::new(model(Limits::new(VOCAB))).remember(4);
        let mut scheduler = Scheduler::new(decoder).batch_size(batch_size);
        for scope in [0, 1, 2, 1] {
            scheduler.submit(Prompt::new([1; 10]).scope(Scope::new(scope)), plain(2)).unwrap();
        }
        let cached: Vec<_> =
            drain(&mut scheduler).into_iter().map(|output| output.unwrap().stats.cached_tokens).collect();
        assert_eq!(cached, [0, 0, 0, 9]);
    }
}

#[test]
fn cancelling_gives_the_answer_so_far_with_the_text_that_was_held_back() {
    let vocabulary: TokenTable = ["a E"].into_iter().collect();
    let stopper = Stopper::new(9).text(Arc::new(vocabulary)).stop_strings(["END"]).unwrap();
    let mut decoder = Decoder::new(scripted_model(1, |_| vec![0.0]));
    let mut stream = decoder.stream(&[0], Plain::new(Greedy, stopper.clone())).unwrap();
    assert_eq!(stream.next().unwrap().unwrap(), "a ");
    assert_eq!(stream.cancel().unwrap().sequences[0].text, "a E");

    let mut scheduler = Scheduler::new(decoder).batch_size(1);
    let [running, waiting] =
        [0, 1].map(|_| scheduler.submit(Prompt::new([0]), Plain::new(Greedy, stopper.clone())).unwrap());
    assert_eq!(scheduler.step()[0].text, "a ");
    for (id, rest, whole) in [(waiting, "", ""), (running, "E", "a E")] {
        let update = scheduler.cancel(id).unwrap();
        let sequence = update.outcome.unwrap().unwrap().sequences.remove(0);
        assert_eq!((&*update.text, &*sequence.text), (rest, whole));
        assert_eq!(sequence.finish_reason, Some(FinishReason::Cancelled));
    }
    assert!(scheduler.is_empty() && scheduler.cancel(running).is_none());
}

#[test]
fn a_request_that_cannot_fit_alone_fails_and_the_others_run() {
    let limits = Limits::new(VOCAB).capacity(12).rows_per_step(3);
    let mut scheduler = Scheduler::new(Decoder::new(model(limits)));
    for (samples, count) in [(3, 9), (4, 2), (1, 9)] {
        scheduler.submit(Prompt::new([1, 2]), SideBySide::new((0..samples).map(|_| plain(count)))).unwrap();
    }
    let outcomes = drain(&mut scheduler);
    assert!(matches!(outcomes[0], Err(Error::CacheFull { .. })));
    assert!(matches!(outcomes[1], Err(Error::TooManyRows { needed: 4, limit: 3 })));
    assert_eq!(outcomes[2].as_ref().unwrap().sequences[0].tokens, greedy_tokens(&[1, 2], 9));
}

#[test]
fn samples_side_by_side_evaluate_their_prompt_once() {
    let mut decoder = Decoder::new(Recorder::new(model(Limits::new(VOCAB))));
    let output = decoder.generate(&[1; 10], SideBySide::new([3, 1, 0, 2].map(plain))).unwrap();
    let tokens: Vec<_> = output.sequences.into_iter().map(|sequence| sequence.tokens).collect();
    assert_eq!(tokens, [3, 1, 0, 2].map(|count| greedy_tokens(&[1; 10], count)));
    assert_eq!(decoder.model().calls(), [10, 2, 1]);
}

#[test]
fn healing_replaces_the_last_token_only_by_a_clearly_likelier_one_that_begins_with_it() {
    let vocabulary: Arc<TokenTable> = Arc::new(["http", ":", "://", "x"].into_iter().collect());
    for (lead, healed, text) in [(1.5, 2, "//x"), (0.5, 1, "x")] {
        let mut scheduler = Scheduler::new(Decoder::new(scripted_model(4, move |_| vec![0.0, 0.0, lead, 50.0])));
        let plain = Plain::new(Greedy, Stopper::new(1).text(vocabulary.clone()).healed_from(1));
        scheduler.submit(Prompt::new([3, 0]).logprobs(true), Healing::new(1, &*vocabulary, plain)).unwrap();
        let output = drain(&mut scheduler).remove(0).unwrap();
        assert_eq!((output.healed_token, &*output.sequences[0].text), (Some(healed), text));
        assert_eq!((output.stats.prompt_tokens, output.prompt_logprobs.len()), (3, 2));
    }
}

#[test]
fn a_time_limit_acts_between_a_prompts_chunks_and_while_a_request_waits() {
    let limits = Limits::new(VOCAB).nodes_per_call(10);
    let mut scheduler = Scheduler::new(Decoder::new(Recorder::new(model(limits)))).batch_size(2);
    for (count, is_scored) in [(5, false), (0, true), (5, false)] {
        let samples = [(); 2].map(|()| Plain::new(Greedy, Stopper::new(count).max_time(Duration::ZERO)));
        scheduler.submit(Prompt::new([1; 1000]).logprobs(is_scored), SideBySide::new(samples)).unwrap();
    }
    let sequences: Vec<_> = drain(&mut scheduler).into_iter().flat_map(|output| output.unwrap().sequences).collect();
    assert!(sequences.iter().all(|sequence| sequence.finish_reason == Some(FinishReason::Time)));
    assert_eq!((sequences.len(), scheduler.model().calls()), (6, &[10][..]));
}

#[test]
fn a_short_prompt_does_not_wait_for_all_of_a_long_one() {
    let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB).nodes_per_call(20))));
    scheduler.submit(Prompt::new([1; 1000]), plain(1)).unwrap();
    let short = scheduler.submit(Prompt::new([2; 10]), plain(1)).unwrap();
    let update = scheduler.step().remove(0);
    assert_eq!((update.id, update.tokens), (short, greedy_tokens(&[2; 10], 1)));
}

#[test]
fn the_first_token_of_a_short_prompt_does_not_wait_for_a_whole_chunk_of_a_long_one() {
    for prompts in [[vec![1; 1000], vec![2; 10]], [vec![2; 10], vec![1; 1000]]] {
        let mut scheduler = Scheduler::new(Decoder::new(Recorder::new(model(Limits::new(VOCAB)))));
        for prompt in prompts {
            scheduler.submit(Prompt::new(prompt), plain(1)).unwrap();
        }
        finish_all(&mut scheduler);
        assert_eq!(scheduler.model().calls(), [10 + 4, 512, 484]);
    }
}

#[test]
fn a_chunk_leaves_room_for_the_running_answers_in_its_call() {
    let mut scheduler = Scheduler::new(Decoder::new(Recorder::new(model(Limits::new(VOCAB).nodes_per_call(5)))));
    scheduler.submit(Prompt::new([2]), plain(3)).unwrap();
    scheduler.step();
    scheduler.submit(Prompt::new([1; 8]), plain(1)).unwrap();
    finish_all(&mut scheduler);
    assert_eq!(scheduler.model().calls(), [1, 1 + 4, 1 + 4]);
}

#[test]
fn chunks_shrink_beside_a_running_answer_when_steps_are_slow() {
    // Any row takes this model most of the longest wait, so no timing can make a larger chunk fit.
    let slow = scripted_model(1, |_| {
        std::thread::sleep(Duration::from_millis(100));
        vec![0.0]
    });
    let mut scheduler = Scheduler::new(Decoder::new(Recorder::new(slow)));
    scheduler.submit(Prompt::new([0]), plain(2)).unwrap();
    scheduler.step();
    scheduler.submit(Prompt::new([0; 400]).scope(Scope::new(1)), plain(1)).unwrap();
    finish_all(&mut scheduler);
    assert_eq!(scheduler.model().calls(), [1, 1 + 4, 396]);
}

#[test]
fn a_prompt_token_with_a_nan_logit_is_an_error_and_a_banned_one_is_not() {
    let vocabulary: TokenTable = ["a", "b"].into_iter().collect();
    let rows = [[f32::NAN; 2], [0.0, f32::NAN], [0.0, f32::NEG_INFINITY]];
    for (row, is_healed) in rows.into_iter().flat_map(|row| [(row, false), (row, true)]) {
        let mut scheduler = Scheduler::new(Decoder::new(scripted_model(2, move |_| row.to_vec())));
        let (prompt, strategy): (&[_], Box<dyn Strategy>) = if is_healed {
            (&[0], Box::new(Healing::new(1, &vocabulary, plain(0))))
        } else {
            (&[0, 1], Box::new(plain(0)))
        };
        scheduler.submit(Prompt::new(prompt).logprobs(true), strategy).unwrap();
        match drain(&mut scheduler).remove(0) {
            Ok(output) => assert_eq!((row[1], output.prompt_logprobs), (f32::NEG_INFINITY, vec![f32::NEG_INFINITY])),
            Err(error) => assert!(row[1].is_nan() && matches!(error, Error::NanLogits)),
        }
    }
}

/// Notes which rows are read.
struct Watched<'a, M> {
    model: M,
    rows: Vec<Vec<f32>>,
    read: &'a RefCell<Vec<usize>>,
}

impl<M: Model> Model for Watched<'_, M> {
    fn limits(&self) -> Limits {
        self.model.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        let rows = self.model.extend(nodes)?;
        self.rows = (0..rows.count()).map(|index| rows.row(index).unwrap().to_vec()).collect();
        Ok(self)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.model.retain(tips)
    }
}

impl<M> Rows for Watched<'_, M> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn row(&mut self, index: usize) -> Result<&[f32]> {
        self.read.borrow_mut().push(index);
        Ok(&self.rows[index])
    }
}

/// Plain decoding with three more nodes a step, whose rows it never reads.
struct WithGuesses(Plain, Vec<Node>);

impl WithGuesses {
    fn guess(&mut self) {
        self.1 = self.0.nodes().to_vec();
        if let Some(root) = self.1.first().map(Node::id) {
            self.1.extend((0..3).map(|token| Node::new(token, Some(root))));
        }
    }
}

impl Strategy for WithGuesses {
    fn start(&mut self, start: decode_core::Start<'_>) -> Result<()> {
        self.0.start(start)?;
        self.1 = self.0.nodes().to_vec();
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        &self.1
    }

    fn advance(&mut self, step: decode_core::Step<'_>) -> Result<()> {
        self.0.advance(step)?;
        self.guess();
        Ok(())
    }

    fn finish(&mut self) -> Result<Output> {
        self.0.finish()
    }
}

#[test]
fn a_long_prompt_that_joins_a_running_request_has_no_other_rows_read() {
    let read = RefCell::new(Vec::new());
    let watched = Watched { model: model(Limits::new(VOCAB).nodes_per_call(8)), rows: Vec::new(), read: &read };
    let mut scheduler = Scheduler::new(Decoder::new(watched));
    scheduler.submit(Prompt::new([1]), WithGuesses(plain(4), Vec::new())).unwrap();
    scheduler.step();
    scheduler.submit(Prompt::new([2; 40]), WithGuesses(plain(1), Vec::new())).unwrap();
    assert!(drain(&mut scheduler).iter().all(Result::is_ok));
    assert!(read.borrow().len() >= 5 && read.borrow().iter().all(|&row| row == 0), "{read:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test] // Any one request fits the cache, and few fit together. Two token values make shared prefixes common.
    fn requests_that_wait_and_pause_get_the_answers_they_get_alone(
        requests in vec((vec(0..2u32, 1..9), 0..7usize, 1..3usize, any::<bool>(), 0..2u64), 1..8),
        (nodes, rows, memory, batch_size) in (1..9usize, 1..4usize, 0..4usize, 1..8usize),
        capacity in 18..30usize,
    ) {
        let limits = Limits::new(VOCAB).nodes_per_call(nodes).rows_per_call(rows).capacity(capacity);
        let mut scheduler = Scheduler::new(Decoder::new(model(limits)).remember(memory)).batch_size(batch_size);
        for (tokens, count, samples, is_scored, scope) in &requests {
            let prompt = Prompt::new(&tokens[..]).logprobs(*is_scored).scope(Scope::new(*scope));
            scheduler.submit(prompt, SideBySide::new((0..*samples).map(|_| plain(*count)))).unwrap();
        }
        for ((tokens, count, samples, is_scored, _), outcome) in requests.iter().zip(drain(&mut scheduler)) {
            let output = outcome.unwrap();
            let generated: Vec<_> = output.sequences.into_iter().map(|sequence| sequence.tokens).collect();
            prop_assert_eq!(generated, vec![greedy_tokens(tokens, *count); *samples]);
            prop_assert_eq!(output.prompt_logprobs, if *is_scored { prompt_logprobs(tokens) } else { Vec::new() });
            prop_assert!(output.stats.cached_tokens < tokens.len());
        }
    }
}
