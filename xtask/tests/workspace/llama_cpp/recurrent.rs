//! Models with a state: copies of the cache, and chains of drafts where llama.cpp can take a state back.

use std::path::Path;

use decode_beam::{BeamOptions, BeamSearch};
use decode_core::testing::{check_model, finish_all};
use decode_core::{
    CacheType, Decoder, Draft, DraftLimits, Drafter, FnModel, Greedy, History, Model, Plain, Prompt, Rollback,
    Scheduler, Span, Stopper, TokenId,
};
use decode_llama_cpp::LlamaCppModel;
use spec_sampler::{DraftSizer, Speculative};

use crate::llama_cpp::branching::{TOLERANCE, alone};
use crate::llama_cpp::{Gguf, ROOT, assert_says, load, open, options, params, tiny};

const CAN_GO_BACK: [&str; 2] = ["qwen3_5_moe", "lfm2_moe"];

fn family(name: &str) -> LlamaCppModel {
    let path = Path::new(ROOT).join(format!("tests/data/families/{name}.gguf"));
    LlamaCppModel::open_with(path, &options().cache_type(CacheType::F32)).unwrap()
}

fn greedy(count: usize) -> Plain {
    Plain::new(Greedy, Stopper::new(count))
}

fn tokens(model: &mut LlamaCppModel, prompt: &[TokenId], count: usize) -> Vec<TokenId> {
    Decoder::new(model).generate(prompt, greedy(count)).unwrap().sequences.remove(0).tokens
}

/// Guesses a known answer, but for some of its tokens, so that drafts are cut at every depth.
struct Knowing(Vec<TokenId>);

impl Drafter for Knowing {
    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
        for (place, &token) in self.0.iter().enumerate().skip(history.generated().len()).take(limits.nodes) {
            let is_wrong = [1, 3, 6, 10, 20, 21].contains(&place);
            draft.push(token ^ TokenId::from(is_wrong), draft.guesses(), 1.0)?;
        }
        Ok(())
    }
}

#[test]
fn each_kind_says_what_it_can_do_and_is_right() {
    let (mamba, replay, chains) =
        (Gguf::mamba(&tiny()), (Rollback::Replay, Span::LastRow), (Rollback::Truncate, Span::Chain));
    let kinds = [("mamba", replay), ("granitemoehybrid", replay), ("qwen3_5_moe", chains), ("lfm2_moe", chains)];
    for (name, expected) in kinds {
        let [mut model, mut oracle] =
            [(); 2].map(|()| if name == "mamba" { open(&mamba).unwrap() } else { family(name) });
        let limits = model.limits();
        assert_eq!((limits.rollback, limits.span), expected, "{name}");
        check_model(&mut model, TOLERANCE).unwrap();

        let best = |model: &mut dyn Model| {
            let search = BeamSearch::new(BeamOptions::new(7).results(3), Stopper::new(6)).unwrap();
            let output = Decoder::new(model).generate(&[0, 40, 41], search).unwrap();
            output.sequences.into_iter().map(|sequence| sequence.tokens).collect::<Vec<_>>()
        };
        let mut afresh = FnModel::new(limits.vocab_size, |tokens| alone(&mut oracle, tokens));
        assert_eq!(best(&mut model), best(&mut afresh), "{name}");
    }
}

#[test]
fn chains_of_drafts_change_no_token_alone_or_in_a_batch() {
    for (name, batch_size) in CAN_GO_BACK.into_iter().flat_map(|name| [(name, 1), (name, 2)]) {
        let (mut model, prompts) = (family(name), [[5, 40, 41], [9, 8, 7]]);
        let expected = prompts.map(|prompt| tokens(&mut model, &prompt, 30));
        let mut scheduler = Scheduler::new(Decoder::new(model)).batch_size(batch_size);
        for (prompt, answer) in prompts.into_iter().zip(&expected) {
            let strategy = Speculative::new(greedy(30), Knowing(answer.clone())).sizer(DraftSizer::fixed(9).unwrap());
            scheduler.submit(Prompt::new(prompt), strategy).unwrap();
        }
        for (output, expected) in finish_all(&mut scheduler).into_iter().map(Result::unwrap).zip(expected) {
            assert_eq!(output.sequences[0].tokens, expected, "{name}");
            assert!(output.stats.model_calls <= [0, 11, 18][batch_size], "{name}: {:?}", output.stats);
        }
    }
}

#[test]
fn a_chats_next_turn_goes_on_from_its_anchor_or_its_answer() {
    for name in ["qwen3_5_moe", "granitemoehybrid"] {
        let (mut oracle, first) = (family(name), (10..30).collect::<Vec<TokenId>>());
        let continued = [&first[..], &tokens(&mut oracle, &first, 5), &[3, 4]].concat();
        let rewritten = [&first[..17], &[3, 4, 5]].concat();
        let mut scheduler = Scheduler::new(Decoder::new(family(name))).batch_size(1);
        let turns = [(first, 0), (vec![1, 2], 0), (continued, 24), (rewritten, 16)];
        for (prompt, _) in &turns {
            scheduler.submit(Prompt::new(&prompt[..]).anchors([16]), greedy(5)).unwrap();
        }
        for (output, (prompt, cached)) in finish_all(&mut scheduler).into_iter().map(Result::unwrap).zip(turns) {
            assert_eq!(
                (&output.sequences[0].tokens, output.stats.cached_tokens),
                (&tokens(&mut oracle, &prompt, 5), cached)
            );
        }
    }
}

#[test]
fn more_guesses_than_a_micro_batch_holds_are_refused() {
    let weights = load(&Gguf::mamba(&tiny()));
    assert_says(LlamaCppModel::new(weights, params().with_n_ubatch(8).with_n_rs_seq(7)), "n_rs_seq is 7");
}
