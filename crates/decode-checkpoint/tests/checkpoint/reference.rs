//! Tokens and text against what transformers made of the same checkpoints.

use std::sync::Arc;

use decode_checkpoint::{Checkpoint, Message, Tokenizer};
use decode_core::{TextStream, TokenId, Vocabulary};
use serde_json::{Value, from_value};

use crate::common::{read_json, reference};

/// Returns how many prompts and how many texts were compared.
fn check_cases(tokenizer: &Arc<Tokenizer>, cases: &Value, model: &str) -> (usize, usize) {
    let (mut prompts, mut texts) = (0, 0);
    for case in cases.as_array().unwrap().iter().filter(|case| case["model"] == model) {
        let prompt = case["prompt"].as_str().unwrap();
        let ids = if case["chat"] == true {
            tokenizer.encode_chat(&[Message::new("user", prompt)])
        } else {
            tokenizer.encode(prompt)
        };
        let ids = ids.unwrap();
        assert_eq!(ids, from_value::<Vec<TokenId>>(case["prompt_ids"].clone()).unwrap(), "{prompt}");
        if case["chat"] != true {
            let plain: Vec<_> = ids.into_iter().filter(|&token| !tokenizer.is_special(token)).collect();
            assert_eq!(tokenizer.tokenize(prompt), Some(plain));
        }
        for (index, expected) in case["expect"]["text"].as_array().into_iter().flatten().enumerate() {
            let (mut stream, mut text) = (TextStream::new(tokenizer.clone()), String::new());
            let tokens: Vec<TokenId> = from_value(case["expect"]["sequences"][index].clone()).unwrap();
            tokens.into_iter().for_each(|token| stream.push(token, &mut text));
            stream.finish(&mut text);
            assert_eq!(&text, expected, "{}", case["name"]);
            texts += 1;
        }
        prompts += 1;
    }
    (prompts, texts)
}

#[test]
fn tiny_checkpoints_give_the_reference_ids() {
    let expected = read_json(&reference("tiny/expected.json"));
    for model in ["llama", "llama3", "qwen2", "qwen3", "gpt2"] {
        let checkpoint = Checkpoint::open(reference("tiny").join(model)).unwrap();
        for list in ["logits", "cases"] {
            assert!(check_cases(checkpoint.tokenizer(), &expected[list], model).0 > 0);
        }
    }
}

#[test]
#[ignore = "downloads two models"]
fn real_checkpoints_give_the_reference_ids_and_text() {
    let expected = read_json(&reference("generate.json"));
    for (model, end) in [("distilbert/distilgpt2", 50256), ("HuggingFaceTB/SmolLM2-135M-Instruct", 2)] {
        let checkpoint = Checkpoint::open(model).unwrap();
        assert_eq!(checkpoint.end_tokens(), [end]);
        assert!(check_cases(checkpoint.tokenizer(), &expected["cases"], model).1 > 0);
    }
}
