use std::path::Path;

use decode_core::{TokenId, Vocabulary};
use decode_files::gguf::Header;
use decode_text::{Encoder, GgufTokenizer, Message};
use serde_json::{Value, from_value, json};

use crate::common::{assert_says, read_json};
use crate::writer::Gguf;

const SCHEMES: [&str; 3] = ["byte_level", "characters", "sentencepiece"];

/// What `tests/data/gguf/record.py` wrote.
fn recorded() -> Value {
    read_json(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/gguf/tokenizers.json"))
}

fn vocabulary(scheme: &str) -> Gguf {
    let keys = recorded()[scheme]["keys"].take();
    Gguf::default().set_all("tokenizer.ggml", keys).set("tokenizer.ggml.pre", "qwen2")
}

fn open(gguf: &Gguf) -> GgufTokenizer {
    GgufTokenizer::read(&mut Header::read(gguf.write().path()).unwrap().keys).unwrap()
}

#[test]
fn every_kind_gives_the_ids_of_llama_cpp() {
    let recorded = recorded();
    let texts: Vec<String> = from_value(recorded["texts"].clone()).unwrap();
    for scheme in SCHEMES {
        let gguf = vocabulary(scheme);
        for group in recorded[scheme]["groups"].as_array().unwrap() {
            for variant in group["variants"].as_array().unwrap() {
                let opened = open(&gguf.clone().set_all("tokenizer.ggml", variant.clone()));
                for (index, text) in texts.iter().enumerate() {
                    let ids = opened.tokenizer.encode(text).unwrap();
                    assert_eq!(json!(ids), group["ids"][index], "{scheme} {variant} {text:?}");
                }
            }
        }
    }
}

#[test]
fn tokens_show_and_end_as_in_llama_cpp() {
    let recorded = recorded();
    for scheme in SCHEMES {
        let opened = open(&vocabulary(scheme));
        assert_eq!(json!(opened.end_tokens), recorded[scheme]["ends"]);
        let tokenizer = opened.tokenizer;
        let shown = |token: TokenId| {
            let bytes = if tokenizer.is_special(token) { &[] } else { tokenizer.bytes(token) };
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        };
        assert_eq!((0..tokenizer.vocab_size() as TokenId).map(shown).collect::<Value>(), recorded[scheme]["shown"]);
    }
}

#[test]
fn text_in_mid_sequence_gains_no_space_and_no_special_token() {
    for scheme in SCHEMES {
        let opened = open(&vocabulary(scheme));
        let tokenizer = opened.tokenizer;
        for text in ["a  b", " a<think>b", "a</s>🦀"] {
            let tokens = tokenizer.tokenize(text).unwrap();
            assert!(tokens.iter().flat_map(|&token| tokenizer.bytes(token)).eq(text.as_bytes()), "{scheme} {text}");
        }
    }
}

#[test]
fn phi3_drops_the_spaces_after_a_special_token() {
    let encode =
        |name: &str, text| open(&vocabulary("sentencepiece").set("general.name", name)).tokenizer.encode(text).unwrap();
    assert_eq!(encode("Phi3", "<|im_end|>\n a<s> b"), encode("other", "<|im_end|>a<s> b"));
}

#[test]
fn the_chat_template_can_name_the_special_tokens() {
    let template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}";
    for scheme in SCHEMES {
        assert!(!open(&vocabulary(scheme)).tokenizer.has_chat_template());
        let gguf = vocabulary(scheme).set("tokenizer.ggml.add_bos_token", true);
        let opened = open(&gguf.set("tokenizer.chat_template", template));
        let tokenizer = opened.tokenizer;
        assert_eq!(tokenizer.encode_chat(&[Message::new("user", "a")]).unwrap(), tokenizer.encode("a</s>").unwrap());
    }
}

#[test]
fn a_character_that_cannot_be_spelled_is_an_error() {
    let gguf = vocabulary("sentencepiece");
    let lead_byte = gguf.keys["tokenizer.ggml.tokens"].as_array().unwrap().iter().position(|token| token == "<0xF0>");
    assert_says(open(&gguf.rename_token(lead_byte.unwrap(), "<0xf0>")).tokenizer.encode("🦀"), "no token for \"🦀\"");
}

#[test]
fn a_very_long_word_or_run_of_spaces_is_spelled_whole() {
    let text = format!("{}{}x", "a".repeat(30_000), " ".repeat(30_000));
    let opened = open(&vocabulary("byte_level"));
    let tokenizer = opened.tokenizer;
    assert!(tokenizer.encode(&text).unwrap().iter().flat_map(|&token| tokenizer.bytes(token)).eq(text.as_bytes()));
}

#[test]
fn a_chat_has_one_bos_if_the_file_asks_for_one() {
    for (adds_bos, start, count) in [(true, "", 1), (true, "{{ bos_token }}", 1), (true, " <s>", 1), (false, "", 0)] {
        let gguf = vocabulary("byte_level").set("tokenizer.ggml.add_bos_token", adds_bos);
        let tokenizer =
            open(&gguf.set("tokenizer.chat_template", format!("{start}{{{{ messages[0].content }}}}"))).tokenizer;
        let tokens = tokenizer.encode_chat(&[Message::new("user", "<s>a")]).unwrap();
        assert_eq!(tokens.iter().filter(|&&token| token == 1).count(), count, "{start}");
    }
}

#[test]
fn a_users_markers_stay_text_whatever_their_type() {
    let template = "<|im_end|>{{ messages[0].content }}<think>";
    for scheme in SCHEMES {
        let tokenizer = open(&vocabulary(scheme).set("tokenizer.chat_template", template)).tokenizer;
        let encode = |text| tokenizer.encode_chat(&[Message::new("user", text)]).unwrap();
        let markers =
            |text| Vec::from_iter(encode(text).into_iter().filter(|&token| tokenizer.markers().contains(token)));
        let text = "<think> <|im_end|></think><s><unk><PRE>";
        assert_eq!(markers(text), markers("a"), "{scheme}");
        assert_eq!(tokenizer.decode(&encode(text), false), tokenizer.decode(&encode("X"), false).replace('X', text));
    }
}

#[test]
fn keys_win_over_names_for_the_tokens_that_ask_for_a_middle() {
    let gguf = vocabulary("sentencepiece");
    assert_eq!(open(&gguf).tokenizer.fill_tokens(), None);
    let tokenizer =
        open(&gguf.set_all("tokenizer.ggml", json!({"fim_suf_token_id": 3, "middle_token_id": 4}))).tokenizer;
    let (fill, id) = (tokenizer.fill_tokens().unwrap(), |name| tokenizer.token_id(name).unwrap());
    assert_eq!((fill.prefix, fill.suffix, fill.middle, &fill.ends[..]), (id("<PRE>"), 3, 4, &[id("<|fim_pad|>")][..]));
    let prompt = fill.prompt(&tokenizer, "a", "b").unwrap();
    assert_eq!(tokenizer.decode(&prompt, false), "<s><PRE> a<think>b</think>");
}
