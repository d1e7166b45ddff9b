use decode_checkpoint::Checkpoint;
use decode_core::{Model, TokenId, Vocabulary};
use decode_llama_cpp::{Message, Tokenizer};

use crate::{Gguf, assert_says, open, sentencepiece, tiny};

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
    }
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
