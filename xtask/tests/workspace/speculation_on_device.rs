//! With rows on a device, speculation gives the tokens of whole rows from one small transfer a step.

use decode_core::testing::{HashLogits, OnDevice, Transfer, scripted_model};
use decode_core::{Decoder, Logprobs, Model, Output, Plain, Prompt, Scheduler, Stopper, Strategy, TokenId, TokenTable};
use ngram_cache::DraftCache;
use spec_sampler::{DraftModel, DraftSizer, RejectionSampling, Speculative};
use token_data::{Chain, Penalties, Stage};

/// A whole row is 8 KB.
const VOCAB: usize = 2000;
const MOST_BYTES_PER_ROW: usize = 2048;
const PROMPT: [TokenId; 2] = [1, 2];

/// A few low ids are likely, in an order that depends on the last token, so that drafts are often right.
fn model() -> impl Model {
    let logits = HashLogits::new(3, VOCAB);
    scripted_model(VOCAB, move |tokens| {
        let row = logits.row(&tokens[tokens.len() - 1..]);
        (0..).zip(row).map(|(id, logit)| if id < 12 { logit + 8.0 } else { logit }).collect()
    })
}

/// llama.cpp's default chain after `first`, with a `top_k` of your choice.
fn sampling(first: impl IntoIterator<Item = Stage>, top_k: usize) -> Chain {
    let cuts = [Stage::top_k(top_k), Stage::top_p(0.95), Stage::min_p(0.05), Stage::temp(0.8)];
    Chain::new(first.into_iter().chain(cuts)).unwrap().seed(7)
}

/// All but the first two need more of each row than a decoder fetches unasked. The last two have the device draw, with
/// the random numbers and the penalties that follow each path of a tree.
fn usual_chains() -> [Chain; 7] {
    let penalties = Stage::penalties(Penalties::new().last_n(64).repeat(1.1));
    let seeded = |stages: &[Stage]| Chain::new(stages.to_vec()).unwrap().seed(7);
    [
        Chain::greedy([]).unwrap(),
        sampling([], 40),
        sampling([], 150),
        sampling([penalties.clone()], 60),
        seeded(&[Stage::top_p(0.9), Stage::min_p(0.1), Stage::temp(0.8)]),
        seeded(&[penalties, Stage::temp(0.6), Stage::top_p(0.8)]),
        seeded(&[Stage::temp(0.6)]),
    ]
}

fn plain(chain: &Chain) -> Plain {
    Plain::new(chain.clone(), Stopper::new(80)).logprobs(Logprobs::default().top(2))
}

fn recycling(chain: &Chain, cache: &DraftCache) -> impl Strategy + use<> {
    Speculative::new(plain(chain), cache.recycler()).sizer(DraftSizer::fixed(15).unwrap())
}

fn on_host(strategy: impl Strategy) -> Output {
    Decoder::new(model()).generate(&PROMPT, strategy).unwrap()
}

fn on_device(strategy: impl Strategy) -> (Output, Vec<Transfer>) {
    let model = OnDevice::new(model());
    let transfers = model.transfers();
    (Decoder::new(model).generate(&PROMPT, strategy).unwrap(), transfers.take())
}

fn draft_model<M: Model>(model: M) -> DraftModel<M> {
    let vocabulary: TokenTable = (0..VOCAB).map(|id| id.to_string()).collect();
    DraftModel::new(model, &vocabulary, &vocabulary).unwrap()
}

fn assert_small(transfers: &[Transfer]) {
    for transfer in transfers {
        assert!(!transfer.is_whole_row && transfer.bytes <= MOST_BYTES_PER_ROW * transfer.rows, "{transfer:?}");
    }
}

fn saved(cache: &DraftCache) -> Vec<u8> {
    let mut bytes = Vec::new();
    cache.to_writer(&mut bytes, 0).unwrap();
    bytes
}

#[test]
fn a_step_verifies_and_learns_from_one_small_transfer() {
    for chain in usual_chains() {
        let (host_cache, device_cache) = (DraftCache::default(), DraftCache::default());
        let expected = on_host(recycling(&chain, &host_cache));
        let (output, transfers) = on_device(recycling(&chain, &device_cache));

        assert_eq!(output.sequences, on_host(plain(&chain)).sequences);
        assert_eq!(output.stats.drafts, expected.stats.drafts);
        assert!(saved(&device_cache) == saved(&host_cache), "the drafter learned something else from lists");
        assert!(output.stats.model_calls < 50, "too few guesses were accepted to show anything");
        assert_eq!(transfers.len(), output.stats.model_calls);
        assert_small(&transfers);
    }
}

#[test]
fn a_batch_shares_its_one_transfer() {
    let (chains, cache) = (usual_chains(), DraftCache::default());
    let model = OnDevice::new(model());
    let transfers = model.transfers();
    let (mut batch, mut ended) = (Scheduler::new(Decoder::new(model)), Vec::new());
    for chain in &chains {
        batch.submit(Prompt::new(PROMPT), recycling(chain, &cache)).unwrap();
    }
    while !batch.is_empty() {
        ended.extend(batch.step().into_iter().filter_map(|update| Some((update.id, update.outcome?))));
        let transfers = transfers.take();
        assert_eq!(transfers.len(), 1);
        assert_small(&transfers);
    }
    ended.sort_by_key(|&(id, _)| id);
    assert_eq!(ended.len(), chains.len());
    for ((_, output), chain) in ended.into_iter().zip(&chains) {
        assert_eq!(output.unwrap().sequences, on_host(plain(chain)).sequences);
    }
}

#[test]
fn a_sampler_that_needs_whole_rows_reads_only_those_on_the_accepted_path() {
    let chain = Chain::new([Stage::mirostat_v2(3.0, 0.1)]).unwrap().seed(7);
    let (output, transfers) = on_device(recycling(&chain, &DraftCache::default()));
    assert_eq!(output.sequences, on_host(plain(&chain)).sequences);
    let whole_rows = transfers.iter().filter(|transfer| transfer.is_whole_row).count();
    assert!((1..=output.sequences[0].tokens.len()).contains(&whole_rows), "{whole_rows}");
}

#[test]
fn a_draft_model_on_a_device_drafts_the_same_from_lists() {
    let chain = Chain::greedy([]).unwrap();
    let device = OnDevice::new(model());
    let transfers = device.transfers();
    let sizer = DraftSizer::fixed(4).unwrap();
    let output = on_host(Speculative::new(plain(&chain), draft_model(device).drafter()).sizer(sizer.clone()));
    let expected = on_host(Speculative::new(plain(&chain), draft_model(model()).drafter()).sizer(sizer));
    assert_eq!((&output.sequences, &output.stats.drafts), (&expected.sequences, &expected.stats.drafts));
    let transfers = transfers.take();
    assert_eq!(transfers.len(), output.stats.drafts.unwrap().drafted(), "a chain takes one pass for each guess");
    assert_small(&transfers);
}

#[test]
fn rejection_sampling_needs_no_whole_row_of_either_model() {
    // It needs the distribution, which for the last chain is the whole row.
    for chain in usual_chains().into_iter().rev().skip(1) {
        let device = OnDevice::new(model());
        let draft_transfers = device.transfers();
        let (output, transfers) =
            on_device(RejectionSampling::new(plain(&chain), draft_model(device).drafter(), chain.clone(), 5));
        let expected = on_host(RejectionSampling::new(plain(&chain), draft_model(model()).drafter(), chain, 5));
        assert_eq!(output.sequences, expected.sequences);
        assert_eq!(transfers.len(), output.stats.model_calls);
        assert_small(&transfers);
        assert_small(&draft_transfers.take());
    }
}

#[test]
fn a_draft_model_on_a_device_never_guesses_its_padding() {
    // Most of the likely ids are past this vocabulary.
    let vocabulary: TokenTable = (0..5).map(|id| id.to_string()).collect();
    let (chain, device) = (sampling([], 40), OnDevice::new(model()));
    let transfers = device.transfers();
    let from_lists = DraftModel::new(device, &vocabulary, &vocabulary).unwrap();
    let from_rows = DraftModel::new(model(), &vocabulary, &vocabulary).unwrap();
    let output = on_host(RejectionSampling::new(plain(&chain), from_lists.drafter(), chain.clone(), 5));
    let expected = on_host(RejectionSampling::new(plain(&chain), from_rows.drafter(), chain, 5));
    assert_eq!((output.sequences, output.stats.drafts), (expected.sequences, expected.stats.drafts));
    assert_small(&transfers.take());
}
