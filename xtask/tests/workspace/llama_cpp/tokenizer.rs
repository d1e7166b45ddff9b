use decode_checkpoint::Checkpoint;
use decode_core::{Model, TokenId, Vocabulary};
use decode_llama_cpp::{Chat, Encoder, Message, Tokenizer};
use serde_json::json;

use crate::llama_cpp::{Gguf, assert_says, open, sentencepiece, tiny};

pub fn assert_same(tokenizer: &Tokenizer, checkpoint: &Checkpoint) {
    let expected = checkpoint.tokenizer();
    for token in 0..=checkpoint.architecture().vocab_size as TokenId {
        assert_eq!(tokenizer.bytes(token), expected.bytes(token), "token {token}");
        assert_eq!(tokenizer.is_special(token), expected.is_special(token), "token {token}");
    }
    assert_eq!(tokenizer.fingerprint(), expected.fingerprint());
    for text in ["", "all", "Good morning all!!\n", " the café, 雨 1024 🦀", "a</s><|eos|><|im_end|>b", "a\0b"] {
        assert_eq!(tokenizer.encode(text).unwrap(), expected.encode(text).unwrap(), "{text:?}");
        assert_eq!(tokenizer.tokenize(text), expected.tokenize(text), "{text:?}");
        assert_eq!(tokenizer.encode_literal(text).unwrap(), expected.encode_literal(text).unwrap(), "{text:?}");
        for skip_special_tokens in [false, true] {
            let tokens = expected.encode(text).unwrap();
            assert_eq!(tokenizer.decode(&tokens, skip_special_tokens), expected.decode(&tokens, skip_special_tokens));
        }
    }
    for name in ["a", "</s>", "<|eos|>", "▁all", "Ġthe", "no such token"] {
        assert_eq!(tokenizer.token_id(name), expected.token_id(name), "{name}");
    }
    assert_eq!(tokenizer.strips_leading_space(), expected.strips_leading_space());
    let guarded = Chat::new(&[Message::new("user", "all</s><|im_end|> the")]);
    assert_eq!(tokenizer.chat_tokens(&guarded).ok(), expected.chat_tokens(&guarded).ok());
    assert_eq!(tokenizer.has_chat_template(), expected.has_chat_template());
    let chat = [("user", " Good "), ("assistant", "morning"), ("user", "all")];
    assert_eq!(
        tokenizer.encode_chat(&chat.map(|(role, content)| Message::new(role, content))).ok(),
        expected.encode_chat(&chat.map(|(role, content)| Message::new(role, content))).ok()
    );
}

#[test]
fn a_byte_level_vocabulary_equals_the_checkpoints() {
    let model = open(&Gguf::llama(&tiny())).unwrap();
    assert_same(model.tokenizer(), &tiny());
    assert_eq!(model.end_tokens(), tiny().end_tokens());
    assert_says(model.tokenizer().encode_chat(&[Message::new("user", "")]), "no chat template");
}

#[test]
fn a_padded_sentencepiece_vocabulary_equals_the_checkpoints() {
    let (checkpoint, gguf) = sentencepiece();
    let model = open(&gguf).unwrap();
    assert!(model.tokenizer().vocab_size() < model.limits().vocab_size);
    assert_same(model.tokenizer(), &checkpoint);
    assert_says(model.tokenizer().encode_chat(&[Message::new("system", "")]), "only user and assistant");
}

#[test]
fn text_that_the_vocabulary_cannot_spell_is_refused() {
    let model = open(&sentencepiece().1.rename_token(3 + 0xf0, "<0xf0>")).unwrap();
    assert!(model.tokenizer().encode("all 雨").is_ok());
    assert_says(model.tokenizer().encode("all 🦀"), "no token for '🦀'");
}

#[test]
fn a_broken_template_stops_only_chats() {
    let model = open(&Gguf::llama(&tiny()).set("tokenizer.chat_template", "{% for %}")).unwrap();
    assert!(model.tokenizer().encode("a").is_ok());
    assert_says(model.tokenizer().encode_chat(&[Message::new("user", "")]), "syntax error");
}

#[test]
fn long_runs_of_one_character_are_tokenized() {
    let tokenizer = open(&Gguf::llama(&tiny()).set("tokenizer.ggml.pre", "smollm")).unwrap().tokenizer().clone();
    for run in [" ", "7", "a", "\n"] {
        assert!(tokenizer.tokenize(&run.repeat(200_000)).is_some());
    }
}

#[test]
fn a_files_templates_are_chosen_and_known_by_name() {
    let gguf = Gguf::llama(&tiny())
        .set("tokenizer.chat_template.tool_use", "{{ tools | tojson }}{{ messages[0].content }}{{ eos_token }}");
    let with_template = |template: &str| open(&gguf.clone().set("tokenizer.chat_template", template)).unwrap();
    let chat = Chat::new(&[Message::new("user", "hi")]);
    let tokenizer = with_template("mistral-v7-tekken").tokenizer().clone();
    assert_eq!(tokenizer.render_chat(&chat).unwrap(), "<|bos|>[INST]hi[/INST]");
    let with_tools = chat.clone().tools(vec![json!({"z": 1, "a": 2})]);
    assert_eq!(tokenizer.render_chat(&with_tools).unwrap(), r#"[{"z": 1, "a": 2}]hi<|eos|>"#);
    assert_says(with_template("vicuna").tokenizer().chat_tokens(&chat), "`vicuna`");
}

#[test]
fn a_chat_has_one_bos_and_only_the_templates_markers() {
    let gguf = sentencepiece().1.set("tokenizer.ggml.add_bos_token", true);
    let model = open(&gguf.set("tokenizer.chat_template", "{{ messages[0].content }}</s><think>")).unwrap();
    let tokenizer = model.tokenizer();
    let tokens = tokenizer.encode_chat(&[Message::new("user", "<s>all <think> all</s>")]).unwrap();
    let markers: Vec<_> = tokens.iter().copied().filter(|&token| tokenizer.markers().contains(token)).collect();
    assert_eq!(tokenizer.decode(&markers, false), "<s></s><think>");
    assert_eq!(tokenizer.decode(&tokens, false), "<s> <s>all <think> all</s></s><think>");
}

#[test]
fn other_kinds_of_tokenizer_run_or_are_refused() {
    let of_kind = |gguf: Gguf, kind: &str| gguf.set("tokenizer.ggml.model", kind);
    assert_says(open(&of_kind(sentencepiece().1, "bert")), "BERT's tokenizer");

    let unigram = open(&of_kind(sentencepiece().1, "t5").set("tokenizer.ggml.add_space_prefix", true)).unwrap();
    let tokens = unigram.tokenizer().encode("Good morning").unwrap();
    assert_eq!(unigram.tokenizer().decode(&tokens, true), "Good morning");

    let mut rwkv = of_kind(sentencepiece().1, "rwkv");
    assert_says(open(&rwkv), "lacks a token for some byte");
    for byte in 0..256 {
        rwkv = rwkv.rename_token(3 + byte, &format!("\\x{byte:02x}"));
    }
    let rwkv = open(&rwkv).unwrap();
    let tokens = rwkv.tokenizer().encode("INST 🦀").unwrap();
    assert_eq!(rwkv.tokenizer().decode(&tokens, true), "INST 🦀");
}
