//! The tiny checkpoints against what transformers made of them.

use decode_checkpoint::Checkpoint;
use decode_core::Vocabulary;
use serde_json::{Value, from_value};

const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../xtask/tests/data/tiny");

#[test]
fn prompts_give_the_reference_ids() {
    let expected: Value = serde_json::from_slice(&std::fs::read(format!("{TINY}/expected.json")).unwrap()).unwrap();
    for case in expected["logits"].as_array().unwrap() {
        let checkpoint = Checkpoint::open(format!("{TINY}/{}", case["model"].as_str().unwrap())).unwrap();
        let (tokenizer, prompt) = (checkpoint.tokenizer(), case["prompt"].as_str().unwrap());
        assert_eq!(tokenizer.encode(prompt).unwrap(), from_value::<Vec<u32>>(case["prompt_ids"].clone()).unwrap());
        assert!(tokenizer.tokenize(prompt).is_some());
    }
}
