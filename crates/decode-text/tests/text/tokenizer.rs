//! Tokens as bytes, and chat templates.

use std::sync::Arc;

use decode_core::{TextStream, TokenId, Vocabulary};
use decode_text::{Encoder, Error, Message, Tokenizer};
use serde_json::json;

use crate::asking;
use crate::common::{Folder, assert_says};

const BOS: TokenId = 1;

fn spelled(tokenizer: &Tokenizer, tokens: &[TokenId]) -> String {
    String::from_utf8(tokens.iter().flat_map(|&token| tokenizer.bytes(token)).copied().collect()).unwrap()
}

/// What a checkpoint's template makes of one message.
fn rendered(folder: &Folder, content: &str) -> decode_text::Result<String> {
    folder.tokenizer().chat_template().ok_or(Error::NoChatTemplate)?.render(&asking(content))
}

fn with_template(template: &str) -> Folder {
    Folder::tiny("llama").write("chat_template.jinja", template)
}

/// Both ways in which SentencePiece models are written down.
fn sentencepiece_forms() -> [Tokenizer; 2] {
    let metaspace = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false});
    let decoder = json!({"type": "Sequence", "decoders": [metaspace, {"type": "ByteFallback"}]});
    let newer = json!({"normalizer": null, "pre_tokenizer": metaspace, "decoder": decoder});
    [Folder::sentencepiece().tokenizer(), Folder::sentencepiece().set("tokenizer.json", newer).tokenizer()]
}

#[test]
fn the_first_piece_after_a_prompt_keeps_its_space() {
    for tokenizer in sentencepiece_forms() {
        let tokens = tokenizer.encode("Good morning all!!\n🦀").unwrap();
        assert!(tokens.starts_with(&tokenizer.encode("Good").unwrap()));
        let mut stream = TextStream::new(Arc::new(tokenizer));
        let pieces = tokens[2..].iter().map(|&token| {
            let mut piece = String::new();
            stream.push(token, &mut piece);
            piece
        });
        assert_eq!(pieces.collect::<Vec<_>>(), [" morning", " all", "!!", "\n", "", "", "", "🦀"]);
    }
}

#[test]
fn a_raw_prompt_with_code_llamas_gap_is_refused() {
    let open = |keys| Folder::sentencepiece().set("tokenizer_config.json", keys).tokenizer();
    let text = "all <FILL_ME> all";
    let tokenizer = open(json!({"tokenizer_class": "CodeLlamaTokenizer"}));
    assert!(matches!(Encoder::encode(&tokenizer, text), Err(Error::NamedGap { name }) if name == "<FILL_ME>"));
    assert_eq!(tokenizer.decode(&tokenizer.encode_literal(text).unwrap(), true), text);

    let renamed = open(json!({"tokenizer_class": "CodeLlamaTokenizer", "fill_token": "<s>"}));
    assert!(matches!(renamed.encode("all <s> all"), Err(Error::NamedGap { name }) if name == "<s>"));
    let without = open(json!({"tokenizer_class": "CodeLlamaTokenizer", "fill_token": null}));
    for tokenizer in [renamed, without, open(json!({"tokenizer_class": "LlamaTokenizer"}))] {
        assert_eq!(tokenizer.decode(&tokenizer.encode(text).unwrap(), true), text);
    }
}

#[test]
fn tokenize_spells_exactly_the_text() {
    let prefixed = json!({
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true},
    });
    let byte_level = Folder::tiny("llama").set("tokenizer.json", prefixed).tokenizer();
    let every_byte: String = ('\0'..'\u{900}').collect();
    for tokenizer in sentencepiece_forms().into_iter().chain([byte_level]) {
        for text in ["", "all", "  the café\n", "e\u{301}雨🦀", "a</s><|eos|>b", "<think>all", &every_byte] {
            let tokens = tokenizer.tokenize(text).expect(text);
            assert_eq!(spelled(&tokenizer, &tokens), text);
            assert!(!tokens.iter().any(|&token| tokenizer.is_special(token)));
        }
    }
    // This character would come back as a space.
    assert_eq!(Folder::sentencepiece().tokenizer().tokenize("a▁b"), None);
}

#[test]
fn added_tokens_are_whole_and_only_special_ones_are_hidden() {
    let tokenizer = Folder::sentencepiece().tokenizer();
    let last = tokenizer.vocab_size() as TokenId - 1;
    assert_eq!(tokenizer.tokenize("<think>"), Some(vec![last]));
    assert_eq!((tokenizer.bytes(BOS), tokenizer.is_special(BOS)), (&b"<s>"[..], true));
    assert!(tokenizer.bytes(last + 1).is_empty());
}

#[test]
fn stored_truncation_does_not_cut_a_prompt() {
    let truncation = json!({"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0});
    let tokenizer = Folder::sentencepiece().set("tokenizer.json", json!({"truncation": truncation})).tokenizer();
    assert_eq!(tokenizer.encode("Good morning all").unwrap().len(), 4);
}

#[test]
fn a_decoder_that_needs_context_is_refused() {
    let decoder = json!({"decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}});
    assert_says(Folder::sentencepiece().set("tokenizer.json", decoder).open(), "`WordPiece` decoder");
    let replace = json!({"type": "Replace", "pattern": {"String": "a b"}, "content": "c"});
    let strip = json!({"type": "Strip", "content": " ", "start": 0, "stop": 1});
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true});
    let fuse = json!({"type": "Fuse"});
    for (steps, words) in [
        ([&fuse, &replace], "`Replace` across"),
        ([&byte_level, &replace], "`Replace` across"),
        ([&fuse, &strip], "`Strip`"),
    ] {
        let decoder = json!({"decoder": {"type": "Sequence", "decoders": steps}});
        assert_says(Folder::sentencepiece().set("tokenizer.json", decoder).open(), words);
    }
}

#[test]
fn a_chat_has_one_bos_and_a_templates_refusal_is_passed_on() {
    let tokenizer = Folder::sentencepiece().tokenizer();
    assert_eq!(tokenizer.encode("all").unwrap()[0], BOS);
    let chat = [Message::new("user", " Good "), Message::new("assistant", "morning"), Message::new("user", "all")];
    let tokens = tokenizer.encode_chat(&chat).unwrap();
    assert_eq!(tokens.iter().filter(|&&token| token == BOS).count(), 1);
    assert_eq!(spelled(&tokenizer, &tokens), "<s> [INST] Good [/INST]morning</s> [INST] all [/INST]");
    assert_says(tokenizer.encode_chat(&[Message::new("system", "")]), "only user and assistant may speak");
    assert_says(tokenizer.encode_chat(&[]), "no messages");
}

#[test]
fn templates_have_pythons_methods_and_the_extensions_of_transformers() {
    for (template, expected) in [
        ("{{ messages[0]['content'].strip() }}", "hi"),
        ("{% if messages[0].role.startswith('us') %}yes{% endif %}", "yes"),
        ("{{ strftime_now('%Y') | int > 2000 and 'now' }}", "now"),
        ("a{% generation %}b{% endgeneration %}", "ab"),
        ("{% if add_generation_prompt and tools is none %}go{% endif %}", "go"),
        ("{% if true %}\r\na\r\nb{% endif %}", "a\nb"),
    ] {
        assert_eq!(rendered(&with_template(template), " hi ").unwrap(), expected);
    }
    assert_says(rendered(&with_template("{{ messages | sparkle }}"), ""), "sparkle");
}

#[test]
fn templates_come_from_every_usual_place() {
    let folder = Folder::tiny("llama");
    assert!(!folder.tokenizer().has_chat_template());
    assert_says(rendered(&folder, ""), "no chat template");

    let named = json!([{"name": "tool_use", "template": "no"}, {"name": "default", "template": "list{{ eos_token }}"}]);
    let folder = folder.set("tokenizer_config.json", json!({"chat_template": named}));
    let folder = folder.set("special_tokens_map.json", json!({"eos_token": {"content": "<|eos|>"}}));
    assert_eq!(rendered(&folder, "").unwrap(), "list<|eos|>");
    let folder = folder.set("chat_template.json", json!({"chat_template": "{{ 'json' }}"}));
    assert_eq!(rendered(&folder, "").unwrap(), "json");
    assert_eq!(rendered(&folder.write("chat_template.jinja", "\u{feff}{{ 'jinja' }}\n"), "").unwrap(), "jinja");
}

#[test]
fn a_broken_template_stops_only_chats() {
    for (file, text, cause) in [
        ("chat_template.jinja", "{% for %}", "syntax error"),
        ("chat_template.json", "{", "chat_template.json is malformed"),
        ("tokenizer_config.json", r#"{"chat_template": 7}"#, "`chat_template`"),
        ("tokenizer_config.json", r#"{"chat_template": [{"name": "rag", "template": ""}]}"#, "named `default`"),
    ] {
        let folder = Folder::tiny("llama").write(file, text);
        assert!(folder.tokenizer().encode("a").is_ok());
        assert!(folder.tokenizer().has_chat_template());
        assert_says(rendered(&folder, ""), cause);
    }
}

#[test]
fn dropout_left_from_training_is_off() {
    let plain = Folder::tiny("llama");
    let mut model = crate::common::read_json(&plain.path().join("tokenizer.json"))["model"].take();
    model["dropout"] = 0.9.into();
    let text = "the weather in the hills and the rain on the sea";
    let tokenizer = Folder::tiny("llama").set("tokenizer.json", json!({"model": model})).tokenizer();
    assert_eq!(tokenizer.encode(text).unwrap(), plain.tokenizer().encode(text).unwrap());
}

#[test]
fn a_class_makes_no_id_that_the_model_has_no_row_for() {
    let folder = Folder::tiny("gpt2").write("chat_template.jinja", "{{ eos_token }}");
    assert_eq!(
        folder.tokenizer().vocab_size(),
        crate::common::read_json(&folder.path().join("config.json"))["vocab_size"]
    );
    assert_eq!(rendered(&folder, "").unwrap(), "<|endoftext|>");
}

#[test]
fn tokens_from_other_files_keep_saved_fingerprints_valid() {
    let plain = Folder::tiny("llama").tokenizer();
    let more = Folder::tiny("llama").set("added_tokens.json", json!({"<tool>": 384})).tokenizer();
    assert_eq!((more.token_id("<tool>"), plain.token_id("<tool>")), (Some(384), None));
    assert_eq!(more.fingerprint(), plain.fingerprint());
}

#[test]
fn both_sentencepiece_forms_drop_the_space_that_begins_a_text() {
    for tokenizer in sentencepiece_forms() {
        assert!(tokenizer.strips_leading_space());
        assert_eq!(tokenizer.decode(&tokenizer.encode("Good morning").unwrap(), true), "Good morning");
    }
    assert!(!Folder::tiny("llama").tokenizer().strips_leading_space());
}
