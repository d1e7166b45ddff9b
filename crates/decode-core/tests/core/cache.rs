//! What stays in the cache between requests, and what gives way.

use decode_core::testing::finish_all;
use decode_core::{
    Decoder, Error, Limits, Model, Node, NodeId, NodeTable, Output, Plain, Prompt, Result, Rng, Rows, Scheduler, Scope,
    Start, Step, Strategy, TokenId,
};

use crate::support::{Hashed, VOCAB, answer, greedy_tokens, model, plain};

/// Ten tokens that begin with the digits of `number`.
fn chat(number: u32) -> Vec<TokenId> {
    (0..10).map(|digit| number / 7u32.pow(digit) % 7).collect()
}

fn cached(scheduler: &mut Scheduler<impl Model, Plain>, number: u32) -> usize {
    answer(scheduler, Prompt::new(chat(number)), 1).stats.cached_tokens
}

#[test]
fn ended_chats_stay_until_the_cache_is_full_and_the_least_recently_used_goes_first() {
    for batch_size in [1, 8] {
        let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB).capacity(35)))).batch_size(batch_size);
        let found = [0, 1, 2, 0, 3, 0, 2, 1].map(|number| cached(&mut scheduler, number));
        assert_eq!(found, [0, 0, 0, 9, 0, 9, 9, 0]);
    }
}

#[test]
fn thousands_of_chats_stay_beside_a_long_request() {
    let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB).capacity(40_000)))).batch_size(2);
    scheduler.submit(Prompt::new([1]).scope(Scope::new(1)), plain(5000)).unwrap();
    for number in 0..2000 {
        assert!(cached(&mut scheduler, number) < 4);
    }
    assert!((0..2000).step_by(97).all(|number| cached(&mut scheduler, number) == 9));
    assert_eq!((scheduler.running(), scheduler.waiting()), (1, 0));
}

#[test]
fn a_model_keeps_as_many_chats_as_it_says_or_else_eight() {
    for (limits, kept) in [(Limits::new(VOCAB), 8), (Limits::new(VOCAB).remembered(20), 20)] {
        let mut scheduler = Scheduler::new(Decoder::new(model(limits)));
        (0..30).for_each(|number| drop(answer(&mut scheduler, Prompt::new(chat(number)), 1)));
        assert_eq!(scheduler.model().table().leaves().len(), kept);
    }
}

#[test]
fn a_repeated_answer_is_held_once() {
    let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB).capacity(1000))));
    (0..20).for_each(|_| drop(answer(&mut scheduler, Prompt::new(chat(1)), 6)));
    assert_eq!(scheduler.held(), 15);
}

/// Evaluates its root, and notes how much room that step left.
struct AsksForRoom(Option<Node>, usize);

impl Strategy for AsksForRoom {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.0 = Some(start.root);
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        self.0.as_slice()
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        *self = Self(None, step.free_nodes);
        Ok(())
    }

    fn finish(&mut self) -> Result<Output> {
        Ok(Output::default())
    }
}

#[test]
fn ended_chats_take_no_room_from_drafts() {
    let mut decoder = Decoder::new(model(Limits::new(VOCAB).capacity(42))).remember(9);
    for number in [0, 1, 2, 3, 0] {
        let mut strategy = AsksForRoom(None, 0);
        decoder.generate(&chat(number), &mut strategy).unwrap();
        assert_eq!(strategy.1, 32);
    }
}

#[test]
fn a_draft_has_less_room_while_a_prompt_is_under_way() {
    for (length, room) in [(2, 900..1000), (600, 1..5)] {
        let mut strategies = [AsksForRoom(None, 0), AsksForRoom(None, 0)];
        let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB).capacity(1000))));
        for (strategy, prompt) in strategies.iter_mut().zip([vec![1], vec![2; length]]) {
            scheduler.submit(Prompt::new(prompt), strategy).unwrap();
        }
        scheduler.step();
        drop(scheduler);
        assert!(room.contains(&strategies[0].1), "{}", strategies[0].1);
    }
}

/// States a large capacity, and finds out during a call that its memory ends sooner.
struct ShortOfMemory(Hashed);

impl Model for ShortOfMemory {
    fn limits(&self) -> Limits {
        self.0.limits().capacity(1000)
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.0.extend(nodes)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.0.retain(tips)
    }
}

#[test]
fn room_is_made_when_the_model_itself_runs_out() {
    let mut scheduler =
        Scheduler::new(Decoder::new(ShortOfMemory(model(Limits::new(VOCAB).capacity(25).nodes_per_call(3)))));
    for (number, count) in [(0, 12), (1, 12), (2, 30), (3, 12)] {
        scheduler.submit(Prompt::new(chat(number)), plain(count)).unwrap();
    }
    for (number, outcome) in (0..).zip(finish_all(&mut scheduler)) {
        match number {
            2 => assert!(matches!(outcome, Err(Error::CacheFull { capacity: 25, .. }))),
            _ => assert_eq!(outcome.unwrap().sequences[0].tokens, greedy_tokens(&chat(number), 12)),
        }
    }
}

#[test]
fn the_prefix_search_agrees_with_a_look_at_every_node() {
    let (mut rng, mut table, mut held) = (Rng::new(5), NodeTable::new(Limits::new(2)), Vec::<NodeId>::new());
    let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
    for round in 0..3000 {
        let parent = held.get(below(held.len() + 1)).copied();
        let node = Node::new(below(2) as TokenId, parent).with_scope(Scope::new(below(2) as u64));
        table.extend(&[node]).unwrap();
        held.push(node.id());
        if round % 40 == 0 {
            table.retain(&(0..6).map(|_| held[below(held.len())]).collect::<Vec<_>>()).unwrap();
            held.retain(|&node| table.holds(node));
        }
        let slots = || held.iter().map(|&node| table.slot(node).unwrap());
        let childless = slots().filter(|&slot| slots().all(|other| table.parent(other) != Some(slot)));
        assert_eq!(childless.filter(|slot| table.leaves().contains(slot)).count(), table.leaves().len());

        let tokens: Vec<_> = (0..below(9)).map(|_| below(2) as TokenId).collect();
        let is_point = |slot: &usize| slot.is_multiple_of(3);
        let point = |node| table.ancestry(table.slot(node).unwrap()).find(is_point).map(|slot| table.id(slot));
        let matching = slots().filter(|&slot| {
            let mut path = Vec::new();
            table.path(slot, &mut path);
            table.scope(slot) == Scope::new(1) && tokens.starts_with(&path)
        });
        let longest = |slots: Vec<usize>| slots.into_iter().map(|slot| table.position(slot) + 1).max().unwrap_or(0);
        let expected = (longest(matching.clone().filter(is_point).collect()), longest(matching.collect()));
        let found = table.find_prefix(Scope::new(1), &tokens, point);
        assert_eq!((found.len, found.matched), expected);
    }
}
