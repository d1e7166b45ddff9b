//! The same weights give the same tokens on llama.cpp as on `decode-cpu`, up to a near tie.

use decode_beam::{BeamOptions, BeamSearch};
use decode_checkpoint::{Checkpoint, Message};
use decode_core::testing::check_model;
use decode_core::{Decoder, Greedy, Model, Node, Plain, Sequence, Stopper, TokenId};
use decode_cpu::CpuModel;
use ngram_cache::DraftCache;
use spec_sampler::{DraftSizer, Speculative};

use crate::llama_cpp::{Gguf, open, tiny, tokenizer};

const NEAR_TIE: f32 = 0.1;
const NEW_TOKENS: usize = 32;

/// Where the tokens first differ, `cpu` must rate the two nearly the same. Returns whether they are equal.
fn same_up_to_a_tie(cpu: &mut CpuModel, prompt: &[TokenId], expected: &Sequence, actual: &Sequence) -> bool {
    let Some(split) = expected.tokens.iter().zip(&actual.tokens).position(|(a, b)| a != b) else {
        assert_eq!(expected.tokens, actual.tokens);
        return true;
    };
    cpu.retain(&[]).unwrap();
    let rows = cpu.extend(&Node::chain(&[prompt, &expected.tokens[..split]].concat(), None)).unwrap();
    let row = rows.row(0).unwrap();
    let gap = row[expected.tokens[split] as usize] - row[actual.tokens[split] as usize];
    assert!(gap < NEAR_TIE, "token {split} differs, with a gap of {gap}");
    false
}

fn compare(checkpoint: &Checkpoint, prompts: &[Vec<TokenId>]) {
    let (mut cpu, mut llama) = (CpuModel::load(checkpoint).unwrap(), open(&Gguf::llama(checkpoint)).unwrap());
    tokenizer::assert_same(llama.tokenizer(), checkpoint);
    check_model(&mut llama, 2.0 * NEAR_TIE).unwrap();
    let stopper = |length| Stopper::new(length).end_tokens(checkpoint.end_tokens().to_vec());
    let greedy = || Plain::new(Greedy, stopper(NEW_TOKENS));
    let (mut llama, mut equal, mut accepted) = (Decoder::new(llama), 0, 0);
    for prompt in prompts {
        let expected = Decoder::new(&mut cpu).generate(prompt, greedy()).unwrap().sequences.remove(0);
        let drafter = DraftCache::default().drafter();
        let speculative =
            llama.generate(prompt, Speculative::new(greedy(), drafter).sizer(DraftSizer::fixed(8).unwrap())).unwrap();
        accepted += speculative.stats.drafts.as_ref().unwrap().accepted();
        for output in [llama.generate(prompt, greedy()).unwrap(), speculative] {
            equal += usize::from(same_up_to_a_tie(&mut cpu, prompt, &expected, &output.sequences[0]));
        }

        let mut both = |length| {
            let search = || BeamSearch::new(BeamOptions::new(4).results(4), stopper(length)).unwrap();
            [Decoder::new(&mut cpu).generate(prompt, search()), llama.generate(prompt, search())]
                .map(|output| output.unwrap().sequences)
        };
        let [expected, actual] = both(NEW_TOKENS);
        if expected[0].tokens == actual[0].tokens {
            equal += 1;
            continue;
        }
        // At the first step that keeps other beams, the ones kept must be nearly as likely.
        let differ = |[expected, actual]: &[Vec<Sequence>; 2]| {
            expected.iter().any(|a| actual.iter().all(|b| a.tokens != b.tokens))
        };
        let [expected, actual] = (1..=NEW_TOKENS).map(both).find(differ).unwrap_or([expected, actual]);
        for (a, b) in expected.iter().zip(&actual) {
            assert!((a.score - b.score).abs() * (a.tokens.len() as f32) < NEAR_TIE, "{a:?} {b:?}");
        }
    }
    println!("{equal} of {} runs are equal; {accepted} drafted tokens were accepted", 3 * prompts.len());
    assert!(equal > 2 * prompts.len() && accepted > 0);
}

#[test]
fn the_tiny_llama_gives_the_tokens_of_decode_cpu() {
    let prompts = ["The river runs past the café.", "the road, the road, the road", "When the rain comes"];
    compare(&tiny(), &prompts.map(|prompt| tiny().tokenizer().encode(prompt).unwrap()));
}

#[test]
#[ignore = "downloads a model"]
fn smollm2_gives_the_tokens_of_decode_cpu() {
    let checkpoint = Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    let prompts = [
        "Why does the sea have tides?",
        "Correct the spelling: The quick brown fox jumsp over the lazy dog, and then it runs away into the forrest.",
        "Write a Python function that adds two numbers.",
    ];
    compare(
        &checkpoint,
        &prompts.map(|prompt| checkpoint.tokenizer().encode_chat(&[Message::new("user", prompt)]).unwrap()),
    );
}

#[test]
fn the_generation_config_equals_that_of_our_own_reader() {
    let plain = Gguf::llama(&tiny());
    assert!(open(&plain).unwrap().generation_config().is_empty());
    let gguf =
        plain.set_all("general.sampling", serde_json::json!({"temp": 0.6, "top_k": 20, "sequence": "top_k;temp"}));
    let (file, model) = (gguf.write(), open(&gguf).unwrap());
    assert_eq!(model.generation_config()["temperature"], 0.6);
    assert_eq!(model.generation_config(), Checkpoint::open(&file).unwrap().generation_config());
}
