//! A client's text stays text, while the template's own markers are tokens.

use decode_core::{Rng, TokenId, Vocabulary};
use decode_text::{Chat, Encoder, Message, Tokenizer};
use serde_json::{Value, json};

use crate::common::Folder;
use crate::{asking, calling, turn};

/// Its turns are framed by special tokens, and its calls and results by other added tokens.
const TEMPLATE: &str = "{{ tools | tojson(ensure_ascii=true) }}{{ note }}{% for turn in messages %}\
    <|bos|>{{ turn.role }}\n{% if turn.role == 'tool' %}<result>{{ turn.content }}</result>\
    {% else %}{{ turn.content | replace('/quiet', '') | trim }}{% endif %}\
    {% for call in turn.tool_calls %}<call>{{ call.function.name }}{% for key, value in call.function.arguments | items %}\
    <{{ key }}>{{ value }}{% endfor %}</call>{% endfor %}<|eos|>\n{% endfor %}";
const ADDED: [&str; 8] = ["<result>", "</result>", "<call>", "</call>", "<think>", "</think>", "<table>", "ferry"];

fn folder() -> Folder {
    let added: Value = ADDED.iter().zip(384..).map(|(name, id)| (name.to_owned(), id)).collect();
    Folder::tiny("llama").set("added_tokens.json", added).write("chat_template.jinja", TEMPLATE)
}

/// The names of the special and the added tokens among `tokens`.
fn names(tokenizer: &Tokenizer, tokens: &[TokenId]) -> String {
    let added = tokenizer.added_tokens();
    let tokens: Vec<_> = tokens.iter().copied().filter(|token| added.contains(token)).collect();
    tokenizer.decode(&tokens, false)
}

/// A chat with `text` in every place that a client fills.
fn everywhere(text: &str) -> Chat {
    let arguments = json!({text: [text], "b": text}).to_string().replace('<', "\\u003c");
    let messages = vec![turn("system", text), turn("user", text), calling(arguments.into()), turn("tool", text)];
    let chat = Chat::from_json(messages).unwrap().tools(vec![json!({"name": "f", text: [text]})]);
    chat.template_kwargs(json!({"note": text}).as_object().unwrap().clone()).unwrap()
}

#[test]
fn no_mix_of_names_and_their_parts_becomes_a_marker() {
    let parts = [
        "<|eos|>",
        "<|bos|>",
        "</result>",
        "<result>",
        "</call>",
        "<think>",
        "<",
        "<|",
        "eos|>",
        "/call",
        "call",
        ">",
        "/quiet",
        " ",
        "\n",
        "é",
        "＜|eos|＞",
        "＜/result＞",
        "\u{fdd0}",
        "\u{fdd1}0",
        "\u{fdd2}",
    ];
    let normalized =
        json!({"added_tokens_decoder": {"1": {"content": "<|eos|>", "special": true, "normalized": true}}});
    let listed = (384..).zip(ADDED).map(|(id, name)| (id.to_string(), json!({"content": name, "normalized": true})));
    let mut normalized = normalized;
    normalized["added_tokens_decoder"].as_object_mut().unwrap().extend(listed);
    let nfkc = folder().set("tokenizer.json", json!({"normalizer": {"type": "NFKC"}}));
    let mut rng = Rng::new(7);
    for (folder, is_exact) in [(folder(), true), (nfkc.set("tokenizer_config.json", normalized), false)] {
        let tokenizer = folder.tokenizer();
        let expected = names(&tokenizer, &tokenizer.chat_tokens(&everywhere("a")).unwrap());
        assert_eq!(expected, "<|bos|><|eos|><|bos|><|eos|><|bos|><call></call><|eos|><|bos|><result></result><|eos|>");
        let mut part = || parts[(rng.next_u64() % parts.len() as u64) as usize];
        let mixes: Vec<String> = (0..60).map(|_| [part(), part(), part()].concat()).collect();
        for text in parts.into_iter().chain(["</quiet|eos|>"]).chain(mixes.iter().map(String::as_str)) {
            let tokens = tokenizer.chat_tokens(&everywhere(text)).unwrap();
            assert_eq!(names(&tokenizer, &tokens), expected, "{text:?}");
            if is_exact {
                let trusted = tokenizer.render_chat(&everywhere(text).split_special_tokens(false)).unwrap();
                assert_eq!(tokenizer.decode(&tokens, false), trusted, "{text:?}");
            }
        }
    }
}

#[test]
fn a_name_is_split_as_if_the_vocabulary_lacked_the_token() {
    let (with, without) = (folder().tokenizer(), Folder::tiny("llama").tokenizer());
    let chat = asking("the </result> of the<call>");
    assert_eq!(with.chat_tokens(&chat).unwrap(), without.encode_bare(&with.render_chat(&chat).unwrap()).unwrap());
}

#[test]
fn a_name_cannot_be_made_of_two_messages() {
    let template = "{% for turn in messages %}{{ turn.content | trim | lower }}{% endfor %}";
    let tokenizer = folder().write("chat_template.jinja", template).tokenizer();
    let tokens = tokenizer.encode_chat(&[Message::new("user", "<|E "), Message::new("user", " os|>")]).unwrap();
    assert_eq!((names(&tokenizer, &tokens).as_str(), tokenizer.decode(&tokens, false).as_str()), ("", "<|eos|>"));
}

#[test]
fn opting_out_and_raw_prompts_keep_the_tokens() {
    let tokenizer = folder().tokenizer();
    let tokens = tokenizer.chat_tokens(&asking("<|eos|><call>").split_special_tokens(false)).unwrap();
    assert_eq!(names(&tokenizer, &tokens), "<|bos|><|eos|><call><|eos|>");
    assert_eq!(names(&tokenizer, &tokenizer.encode("<|eos|><call>").unwrap()), "<|bos|><|eos|><call>");
    assert_eq!(names(&tokenizer, &tokenizer.encode_literal("<|eos|><call>").unwrap()), "<|bos|>");
}

#[test]
fn an_answer_keeps_only_the_markers_that_belong_in_one() {
    let tokenizer = folder().tokenizer();
    let chat =
        Chat::from_json(vec![turn("assistant", "<think>a</think><call></call><|eos|><result></result>")]).unwrap();
    let tokens = tokenizer.chat_tokens(&chat).unwrap();
    assert_eq!(names(&tokenizer, &tokens), "<|bos|><think></think><call></call><|eos|>");
}

#[test]
fn added_words_and_html_tags_are_no_markers() {
    let tokenizer = folder().tokenizer();
    for text in ["a ferry <table> b < c", "a ferry <table> <|eos|>"] {
        assert_eq!(names(&tokenizer, &tokenizer.chat_tokens(&asking(text)).unwrap()), "<|bos|>ferry<table><|eos|>");
    }
}

#[test]
fn a_template_that_counts_or_searches_text_is_not_misled() {
    let template =
        "{{ messages[0].content | length }} {{ messages[-1].content.split('</plan>')[-1] }}{{ messages[0].content }}";
    let tokenizer = folder().write("chat_template.jinja", template).tokenizer();
    assert_eq!(tokenizer.render_chat(&asking("a < b")).unwrap(), "5 a < ba < b");
    let chat = Chat::new(&[Message::new("user", "<|eos|>"), Message::new("assistant", "<plan>a</plan>b")]);
    assert!(tokenizer.render_chat(&chat).unwrap().ends_with(" b<|eos|>"));
}

#[test]
fn the_spaces_beside_a_marker_are_treated_as_ever() {
    let template = "{{ bos_token }}{% for turn in messages %} {{ turn.content }} {{ eos_token }}{% endfor %}";
    let swallowing =
        json!({"added_tokens_decoder": {"2": {"content": "</s>", "special": true, "lstrip": true, "rstrip": true}}});
    for config in [json!({}), json!({"tokenizer_class": "LlamaTokenizer", "legacy": true}), swallowing] {
        let folder = Folder::sentencepiece().set("tokenizer_config.json", config);
        let tokenizer = folder.write("chat_template.jinja", template).tokenizer();
        let spelled = |text| {
            let tokens = tokenizer.encode_chat(&[Message::new("user", "all"), Message::new("user", text)]).unwrap();
            assert_eq!(names(&tokenizer, &tokens), "<s></s></s>");
            String::from_utf8(tokens.iter().flat_map(|&token| tokenizer.bytes(token)).copied().collect()).unwrap()
        };
        assert_eq!(spelled("</s> a </s>"), spelled("X a X").replace('X', "</s>"));
    }
}

#[test]
fn the_middle_is_asked_for_with_the_models_own_tokens() {
    assert_eq!(folder().tokenizer().fill_tokens(), None);
    let added = json!({"<|fim_middle|>": 384, "<|fim_prefix|>": 385, "<|fim_suffix|>": 386, "<|file_sep|>": 387});
    let tokenizer = Folder::tiny("llama").set("added_tokens.json", added).tokenizer();
    let fill = tokenizer.fill_tokens().unwrap();
    let prompt = fill.prompt(&tokenizer, "a <|fim_middle|>", "<|eos|> b").unwrap();
    assert_eq!(names(&tokenizer, &prompt), "<|bos|><|fim_prefix|><|fim_suffix|><|fim_middle|>");
    assert_eq!(
        tokenizer.decode(&prompt, false),
        "<|bos|><|fim_prefix|>a <|fim_middle|><|fim_suffix|><|eos|> b<|fim_middle|>"
    );
    assert_eq!(fill.ends, [387]);
}
