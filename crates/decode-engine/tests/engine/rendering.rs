//! What of a request's chat reaches the model.

use decode_core::FnModel;
use decode_core::testing::RecurrentModel;
use decode_engine::{Engine, Request};
use serde_json::json;

use crate::{VOCAB_SIZE, checkpoint_with, options, request};

const TEMPLATE: &str = "{{ tools | tojson if tools }}{{ limit }}{% for turn in messages %}<|bos|>{{ turn.content }}<|eos|>\
    {% endfor %}{% if add_generation_prompt %}<|pad|>hm{% endif %}";

fn engine() -> Engine {
    Engine::open_with(checkpoint_with(&[("chat_template.jinja", TEMPLATE)]).path(), &options()).unwrap()
}

#[test]
fn a_chats_text_stays_text_unless_the_request_opts_out() {
    let handle = engine().spawn().unwrap();
    let end = handle.tokenizer().token_id("<|eos|>").unwrap();
    for (keys, ends) in [(json!({}), 1), (json!({"split_special_tokens": false}), 3), (json!({"chat": false}), 2)] {
        let tokens = handle.prompt_tokens(&request(&keys).prompt("<|eos|><|eos|>")).unwrap();
        assert_eq!(tokens.iter().filter(|&&token| token == end).count(), ends, "{keys}");
    }
}

#[test]
fn integers_beyond_64_bits_reach_the_template_unchanged() {
    let keys =
        r#"{"prompt": "a", "tools": [{"name": "f", "max": BIG}], "chat_template_kwargs": {"limit": -BIG}, "id": BIG}"#;
    let big = "18446744073709551617";
    let text = engine().render_prompt(&Request::from_json(&keys.replace("BIG", big)).unwrap()).unwrap();
    assert!(text.starts_with(&format!(r#"[{{"name": "f", "max": {big}}}]-{big}"#)), "{text}");
}

#[test]
fn a_model_with_a_state_resumes_after_the_system_turn_and_before_the_answer() {
    let tokenizer = engine().tokenizer().clone();
    let model = RecurrentModel::new(FnModel::new(VOCAB_SIZE, |_| Ok(vec![0.0; VOCAB_SIZE])), 8);
    let mut engine = Engine::new(model, tokenizer.clone(), &[]);
    let mut cached = |texts: &[&str]| {
        let roles = ["system", "user", "assistant", "user"];
        let messages: Vec<_> =
            roles.iter().zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect();
        engine.generate(Request::new().messages(&messages).max_new_tokens(2)).unwrap().stats.cached_tokens
    };
    let length = |text| tokenizer.encode_bare(text).unwrap().len();
    assert_eq!(cached(&["the rules", "rain"]), 0);
    assert_eq!(cached(&["the rules", "rain", "no", "why"]), length("<|bos|>the rules<|eos|><|bos|>rain<|eos|>"));
    assert_eq!(cached(&["the rules", "sea"]), length("<|bos|>the rules<|eos|><|bos|>"));
}
