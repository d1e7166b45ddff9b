//! An engine with its own async batching loop, which uses only the steps on slices: no `Model`, no `Decoder`.
//! Run `cargo run -p xtask --example async_engine`.

use anyhow::Result;
use decode_beam::{BeamOptions, BeamSearch};
use decode_core::{Decoder, Plain, Sequence, Stopper, testing::HashLogits};
use futures::channel::{mpsc, oneshot};
use futures::{StreamExt, future};
use token_data::{Chain, Stage};

const VOCAB_SIZE: usize = 100;

/// Requests send it a sequence, and a channel for the logits after that.
type Engine = mpsc::UnboundedSender<(Vec<u32>, oneshot::Sender<Vec<f32>>)>;

async fn forward(engine: &Engine, tokens: &[u32]) -> Result<Vec<f32>> {
    let (reply, row) = oneshot::channel();
    engine.unbounded_send((tokens.to_vec(), reply))?;
    Ok(row.await?)
}

async fn sample(engine: Engine, prompt: &[u32], mut plain: Plain) -> Result<Sequence> {
    plain.begin(prompt, VOCAB_SIZE)?;
    while !plain.is_finished() {
        let row = forward(&engine, plain.history().tokens()).await?;
        plain.step(&row)?;
    }
    Ok(plain.sequence().clone())
}

async fn search(engine: Engine, prompt: &[u32], mut search: BeamSearch) -> Result<Vec<Sequence>> {
    search.begin(prompt, VOCAB_SIZE)?;
    let mut paths = vec![prompt.to_vec()];
    while !search.is_finished() {
        let mut rows = future::try_join_all(paths.iter().map(|path| forward(&engine, path))).await?;
        // A real engine forks the parent's cache here.
        paths = search.step(&mut rows)?.iter().map(|beam| [&paths[beam.parent][..], &[beam.token]].concat()).collect();
    }
    Ok(search.results())
}

fn main() -> Result<()> {
    let model = HashLogits::new(7, VOCAB_SIZE);
    let stopper = Stopper::new(12).end_tokens([0]);
    let chain = Chain::new([Stage::top_p(0.9), Stage::temp(0.8)])?.seed(42);
    let plain = || Plain::new(chain.clone(), stopper.clone());
    let beams = || BeamSearch::new(BeamOptions::new(4).results(2), stopper.clone());

    // The engine's loop: whatever is waiting makes one batch. It ends when the last request does.
    let (engine, queue) = mpsc::unbounded();
    let (sampled, searched) = (sample(engine.clone(), &[1, 2], plain()), search(engine, &[3], beams()?));
    let batch_sizes = queue.ready_chunks(32).map(|batch| {
        let size = batch.len();
        batch.into_iter().for_each(|(tokens, reply)| _ = reply.send(model.row(&tokens)));
        size
    });
    let all = future::join3(sampled, searched, batch_sizes.collect::<Vec<_>>());
    let (sampled, searched, batch_sizes) = futures::executor::block_on(all);
    let (sampled, searched) = (sampled?, searched?);
    println!("sampled: {:?}\nbest beam: {:?}\nbatch sizes: {batch_sizes:?}", sampled.tokens, searched[0].tokens);

    // The requests shared batches, and each got what a decoder gives it alone.
    assert!(batch_sizes.contains(&5));
    let mut decoder = Decoder::new(model.model());
    assert_eq!(decoder.generate(&[1, 2], plain())?.sequences, [sampled]);
    assert_eq!(decoder.generate(&[3], beams()?)?.sequences, searched);
    Ok(())
}
