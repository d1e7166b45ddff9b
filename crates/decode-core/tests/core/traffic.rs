//! Random requests that come, go and crowd each other, on ordinary and recurrent models.

use std::collections::BTreeMap;
use std::sync::Arc;

use decode_core::testing::RecurrentModel;
use decode_core::{
    Decoder, FinishReason, Healing, Limits, Model, Node, NodeId, Output, Prompt, Result, Rng, RowQuery, Scheduler,
    Scope, SideBySide, Start, Step, Strategy, TokenId, TokenTable,
};

use crate::support::{VOCAB, greedy_tokens, logits, model, plain, prompt_logprobs};

const LONGEST_PROMPT: usize = 14;
const MOST_STEPS: usize = 5;
const MOST_NODES: usize = 4;

fn below(rng: &mut Rng, bound: usize) -> usize {
    (rng.next_u64() % bound as u64) as usize
}

/// Takes every liberty that a strategy has, and checks each row that it gets. Its nodes hang below any node that is
/// still kept, with or without rows and anchors.
struct Wanderer {
    rng: Rng,
    steps: usize,
    /// Every node that it has made, and its whole sequence.
    paths: BTreeMap<NodeId, (Option<NodeId>, Vec<TokenId>)>,
    nodes: Vec<Node>,
}

impl Strategy for Wanderer {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.paths.insert(start.root.id(), (None, start.prompt.to_vec()));
        self.nodes = vec![start.root];
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        for (index, node) in self.nodes.iter().filter(|node| node.wants_row()).enumerate() {
            assert_eq!(step.rows.row(index)?, logits(&self.paths[&node.id()].1));
        }
        let ancestry = |node: &Node| std::iter::successors(Some(node.id()), |node| self.paths[node].0);
        let mut parents: Vec<_> = self.nodes.iter().flat_map(ancestry).collect();
        self.nodes.clear();
        self.steps -= 1;
        for _ in 0..if self.steps == 0 { 0 } else { 1 + below(&mut self.rng, MOST_NODES) } {
            let (parent, token) = (parents[below(&mut self.rng, parents.len())], below(&mut self.rng, 2) as TokenId);
            let node = Node::new(token, Some(parent)).with_row(below(&mut self.rng, 2) == 0);
            self.paths.insert(node.id(), (Some(parent), [&self.paths[&parent].1[..], &[token]].concat()));
            self.nodes.push(node.with_anchor(below(&mut self.rng, 8) == 0));
            parents.extend([node.id(); 3]);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Output> {
        Ok(Output::default())
    }
}

/// A request, and the sequences that it must give.
struct Order {
    tokens: Vec<TokenId>,
    is_scored: bool,
    expected: Vec<Vec<TokenId>>,
}

/// Two token values make shared prefixes common.
fn random_request(rng: &mut Rng) -> (Prompt, Box<dyn Strategy>, Order) {
    let mut tokens: Vec<_> = (0..=below(rng, LONGEST_PROMPT - 1)).map(|_| TokenId::from(below(rng, 5) == 0)).collect();
    let (is_scored, count) = (below(rng, 5) == 0, below(rng, MOST_STEPS));
    let anchors: Vec<_> = (0..below(rng, 3)).map(|_| below(rng, LONGEST_PROMPT)).collect();
    let prompt = Prompt::new(&tokens[..])
        .logprobs(is_scored)
        .top_logprobs(2)
        .scope(Scope::new(below(rng, 4) as u64 / 3))
        .anchors(anchors);
    let (strategy, samples): (Box<dyn Strategy>, _) = match below(rng, 4) {
        0 => (Box::new(plain(count)), 1),
        1 => (Box::new(SideBySide::new([count; 3].map(plain))), 3),
        2 => {
            let vocabulary: Arc<TokenTable> = Arc::new((0..VOCAB).map(|id| id.to_string()).collect());
            tokens.push(1);
            (Box::new(Healing::new(1, &*vocabulary, plain(count))), 1)
        }
        _ => {
            let rng = Rng::new(rng.next_u64());
            (Box::new(Wanderer { rng, steps: count + 1, paths: BTreeMap::new(), nodes: Vec::new() }), 0)
        }
    };
    (prompt, strategy, Order { expected: vec![greedy_tokens(&tokens, count); samples], tokens, is_scored })
}

fn check(order: &Order, output: &Output) {
    let is_whole = output.sequences.iter().all(|sequence| sequence.finish_reason != Some(FinishReason::Cancelled));
    assert_eq!(output.sequences.len(), order.expected.len());
    for (sequence, expected) in output.sequences.iter().zip(&order.expected) {
        assert!(if is_whole { sequence.tokens == *expected } else { expected.starts_with(&sequence.tokens) });
    }
    let scores = if order.is_scored { prompt_logprobs(&order.tokens) } else { Vec::new() };
    assert!(scores.starts_with(&output.prompt_logprobs));
    assert_eq!(output.prompt_top_logprobs.len(), output.prompt_logprobs.len());
    for (len, top) in (1..).zip(&output.prompt_top_logprobs) {
        assert!(RowQuery::new(0, 2).answer(&logits(&order.tokens[..len])).logprobs().eq(top.iter().copied()));
    }
    assert!(output.stats.cached_tokens < order.tokens.len());
}

fn run_traffic(model: impl Model, rng: &mut Rng) {
    let mut scheduler = Scheduler::new(Decoder::new(model)).batch_size(1 + below(rng, 6));
    let mut orders = BTreeMap::new();
    for step in 0.. {
        assert!(step < 3000, "the requests never ended");
        if step < 25 && below(rng, 2) == 0 {
            let (prompt, strategy, order) = random_request(rng);
            orders.insert(scheduler.submit(prompt, strategy).unwrap(), order);
        }
        if let Some(&id) = orders.keys().nth(below(rng, 60)) {
            check(&orders.remove(&id).unwrap(), &scheduler.cancel(id).unwrap().outcome.unwrap().unwrap());
        }
        for update in scheduler.step() {
            if let Some(outcome) = update.outcome {
                let (order, output) = (orders.remove(&update.id).unwrap(), outcome.unwrap());
                check(&order, &output);
                assert!(!order.is_scored || output.prompt_logprobs.len() == order.tokens.len() - 1);
            }
        }
        if step >= 25 && scheduler.is_empty() {
            break;
        }
    }
    assert!(orders.is_empty());
}

#[test]
fn every_request_gets_its_own_rows_whatever_goes_on_around_it() {
    for seed in 0..1500 {
        let rng = &mut Rng::new(seed);
        // Any one request fits, and few fit together.
        let capacity = LONGEST_PROMPT + MOST_STEPS * MOST_NODES + below(rng, 12);
        let limits = Limits::new(VOCAB).capacity(capacity).nodes_per_call(1 + below(rng, 12));
        let limits =
            limits.rows_per_call(1 + below(rng, 5)).tips(2 * MOST_NODES + below(rng, 4)).remembered(below(rng, 9));
        let model = model(limits);
        match below(rng, 4) {
            0 => run_traffic(model, rng),
            anchors => run_traffic(RecurrentModel::new(model, (anchors - 1).pow(3)), rng),
        }
    }
}
