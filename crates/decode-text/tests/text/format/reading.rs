use decode_core::{Rng, Vocabulary};
use decode_text::Encoder;
use decode_text::format::{Delta, Format, Reply, ToolChoice};
use serde_json::{Value, json};

use super::toy::{ALL_WAYS, END, MarkersAre, TEMPLATES, Toy, template};
use super::{Model, calls, deltas, message};

fn awkward_arguments() -> Value {
    json!({
        "pier": "North \"B\", it's C:\\new",
        "zip": "00420",
        "count": "17",
        "flag": "true",
        "code": "if a:\n    print('a')\n\n",
        "name": " Åland 🦀 ",
        "empty": "",
        "seats": 2,
        "price": -1.5e-7,
        "return": false,
        "note": null,
        "stops": [1, "it's", [true, null], "a\nb"],
        "car": {"plate": "A \"1\"", "size": {"metres": 4.5}, "extras": []},
    })
}

/// Other markers for each template, of several shapes.
fn renamed(template: &str) -> String {
    let names = [
        ("</think>", "[/MUSE]"),
        ("<think>", "[MUSE]"),
        ("</call>", "@@over@@"),
        ("<call>", "@@act@@"),
        ("[CALLS]", "«do»"),
        ("<|call", "<｜invoke"),
        ("<|done|>", "<fin/>"),
        ("input", "arg"),
        ("<|\"|>", "<q>"),
        ("<|aside|>", "<side>"),
        ("<|channel|>", "<lane>"),
        ("<|message|>", "<body>"),
    ];
    names.iter().fold(template.to_owned(), |template, (old, new)| template.replace(old, new))
}

#[test]
fn every_kind_of_format_gives_back_what_its_template_wrote() {
    let (arguments, none) = (awkward_arguments(), json!({}));
    for (name, template) in TEMPLATES {
        let ways = ALL_WAYS.map(|markers| (template.to_owned(), markers));
        for (template, markers) in ways.into_iter().chain([(renamed(template), MarkersAre::Text)]) {
            let model = Model::new(&template, markers, &arguments);
            let thought = model.format.has_reasoning().then_some("Two\nlines.");
            assert_eq!(thought.is_some(), template.contains("if thought") || name == "tags", "{name}");
            let mut replies = vec![
                (None, "", vec![("book", &arguments)]),
                (thought, "", vec![("book_all", &none)]),
                (thought, " A <b> {\"c\": 1}\n", vec![]),
            ];
            if !template.contains("calls[:1]") {
                replies.push((thought, "At once.", vec![("book", &arguments), ("book_all", &none), ("book", &none)]));
            }
            for (thought, text, made) in replies {
                let written = model.written(&message(thought, text, &made));
                let reply = model.read(&written);
                let expected = (thought.unwrap_or_default(), text, json!(made), false);
                let read = (&*reply.reasoning, &*reply.content, calls(&reply), reply.has_unfinished_call);
                assert_eq!(read, expected, "{name}, {markers:?}: {written}");
                assert_eq!(model.written(&reply.to_json()), written, "{name}, {markers:?}");
            }
        }
    }
}

#[test]
fn the_deltas_add_up_to_one_reply_however_any_text_is_cut_into_tokens() {
    let (arguments, mut rng) = (awkward_arguments(), Rng::new(7));
    let mut below = |count: usize| rng.next_u64() as usize % count;
    for (name, template) in TEMPLATES {
        for markers in ALL_WAYS {
            let model = Model::new(template, markers, &arguments);
            let (turn, toy) = (model.turn(), &model.toy);
            let whole = model.written(&message(Some("Hm."), "Yes.", &[("book", &arguments), ("book_all", &json!({}))]));
            for round in 0..8 {
                // After the first round a piece is dropped or doubled, which mostly breaks the format.
                let mut tokens = toy.encode(&whole).unwrap();
                if round > 0 {
                    let (start, end) = (below(tokens.len()), below(tokens.len()));
                    tokens = [&tokens[..start], &tokens[end..]].concat();
                }
                let bytes: Vec<_> = tokens.iter().flat_map(|&token| toy.bytes(token)).copied().collect();
                let cut = |pick: &mut dyn FnMut(usize) -> usize| {
                    let (mut tokens, mut rest) = (Vec::new(), &bytes[..]);
                    while !rest.is_empty() {
                        let options = toy.first_tokens(rest);
                        tokens.push(options[pick(options.len())]);
                        rest = &rest[toy.bytes(tokens[tokens.len() - 1]).len()..];
                    }
                    deltas(&turn, &tokens).iter().collect::<Reply>()
                };
                let (by_bytes, at_random) = (cut(&mut |_| 0), cut(&mut below));
                assert_eq!(by_bytes, at_random, "{name}, {markers:?}: {}", String::from_utf8_lossy(&bytes));
                assert!(calls(&at_random).as_array().unwrap().iter().all(|call| call[1].is_object()));
            }
        }
    }
}

#[test]
fn text_and_arguments_are_given_out_as_they_come() {
    let arguments = json!({"pier": "North"});
    for name in ["json", "tags", "python", "quotes", "recipients"] {
        let model = Model::new(template(name), MarkersAre::Special, &arguments);
        let written = model.written(&message(None, "Yes.", &[("book", &arguments)]));
        let (mut parser, mut deltas) = (model.turn().parser(0), Vec::new());
        let so_far = model.toy.encode(&written[..written.rfind("th").unwrap()]);
        so_far.unwrap().into_iter().for_each(|token| parser.push(token, &mut deltas));
        let [Delta::Content(text), Delta::Call { index: 0, name: tool, .. }, Delta::Arguments { text: json, .. }] =
            &deltas[..]
        else {
            panic!("{name}: {deltas:?}");
        };
        assert_eq!([text, tool, json], ["Yes.", "book", "{\"pier\": \"Nor"], "{name}");
    }
}

#[test]
fn text_that_only_spells_a_marker_is_not_one() {
    let call = "<think>a</think><call>\n{\"name\": \"book\", \"arguments\": {}}\n</call>";
    for markers in [MarkersAre::Added, MarkersAre::Special] {
        let model = Model::new(template("json"), markers, &json!({}));
        let spelled: Reply = deltas(&model.turn(), &model.toy.tokenize(call).unwrap()).iter().collect();
        assert_eq!((&*spelled.content, &*spelled.reasoning, calls(&spelled)), (call, "", json!([])));
        assert_eq!(calls(&model.read(call)), json!([["book", {}]]));
    }
}

#[test]
fn white_space_may_differ_from_the_template_s() {
    let arguments = json!({"seats": 2, "pier": "B"});
    for (name, text) in [
        ("json", "<call>{\"name\":\"book\",\n  \"arguments\" : {\n\"seats\":2,\"pier\":\"B\"\n} }</call>\n"),
        ("tags", "</think><call><tool=book><input=seats>2</input>\n\n  <input=pier>B</input></tool></call>"),
        ("python", "<|calls|>[ book(seats = 2,pier='B') ]<|done|>"),
    ] {
        let reply = Model::new(template(name), MarkersAre::Text, &arguments).read(text);
        assert_eq!((calls(&reply), &*reply.content), (json!([["book", arguments]]), ""), "{name}");
    }
}

#[test]
fn numbers_keep_their_digits_and_a_string_can_hold_its_own_closing_tag() {
    let model = Model::new(template("tags"), MarkersAre::Text, &json!({"n": 1, "s": ""}));
    let text =
        "</think><call><tool=book><input=n>18446744073709551617</input><input=s>a</input>b</input></tool></call>";
    assert_eq!(model.read(text).tool_calls[0].arguments, r#"{"n": 18446744073709551617, "s": "a</input>b"}"#);
}

#[test]
fn the_prompt_says_whether_reasoning_is_open() {
    let toy = Toy::new(template("tags"), MarkersAre::Special);
    let format = Format::find(toy.clone());
    let read = |prompt: &str, continued: Option<&str>| {
        let turn = format.turn(&toy.encode(prompt).unwrap(), &[END]);
        let turn = continued.map_or(turn.clone(), |text| turn.continuing(text));
        let reply: Reply = deltas(&turn, &toy.encode("a\n</think>\n\nb").unwrap()).iter().collect();
        (reply.reasoning, reply.content)
    };
    let (open, closed) = (("a".into(), "b".into()), (String::new(), "a\n\n\nb".into()));
    assert_eq!(read("assistant\n<think>\n", None), open);
    assert_eq!(read("assistant\n<think>\n\n</think>\n\n", None), closed);
    assert_eq!(read("assistant\n<think>\nSo ", Some("<think>\nSo ")), open);
    assert_eq!(read("assistant\n<think>\n\n</think>\n\nSo ", Some("So ")), closed);
}

#[test]
fn reasoning_is_found_in_a_template_that_drops_it() {
    let turns = "{% for m in messages %}{{ m.role }}: {{ m.content.split('</muse>')[-1] }}<|eos|>{% endfor %}";
    let model = Model::new(
        &format!("{turns}{{% if add_generation_prompt %}}assistant: <muse>\n{{% endif %}}"),
        MarkersAre::Text,
        &json!({}),
    );
    let turn = model.format.turn(&model.toy.encode(&model.render(None)).unwrap(), &[END]);
    let reply: Reply = deltas(&turn, &model.toy.encode("Hm.\n</muse>\n\n7").unwrap()).iter().collect();
    assert_eq!((&*reply.reasoning, &*reply.content), ("Hm.", "7"));
}

#[test]
fn gpt_oss_is_read_in_the_forms_that_its_template_does_not_show() {
    let text = "<|channel|>analysis<|message|>Hm.<|done|><|turn|>assistant<|channel|>commentary<|message|>At once.\
        <|done|><|turn|>assistant<|channel|>commentary to=functions.book <|constrain|>json<|message|>{\"seats\":2}<|eos|>";
    for markers in ALL_WAYS {
        let reply = Model::new(template("channels"), markers, &json!({})).read(text);
        assert_eq!(
            (&*reply.reasoning, &*reply.content, calls(&reply)),
            ("Hm.", "At once.", json!([["book", {"seats": 2}]]))
        );
    }
}

#[test]
fn ids_are_the_model_s_own_or_differ_by_call_sequence_and_prompt() {
    let none = json!({});
    let two = message(None, "", &[("book", &none), ("book", &none)]);
    let model = Model::new(template("list"), MarkersAre::Special, &none);
    assert_eq!(model.read(&model.written(&two)).tool_calls[1].id, "call00001");

    let model = Model::new(template("json"), MarkersAre::Special, &none);
    let mut ids = std::collections::HashSet::new();
    for (prompt, sequence) in [(1, 0), (1, 1), (2, 0)] {
        let turn = model.format.turn(&[prompt], &[END]).tools(&model.tools, ToolChoice::Auto).unwrap();
        let (mut parser, mut deltas) = (turn.parser(sequence), Vec::new());
        model.toy.encode(&model.written(&two)).unwrap().into_iter().for_each(|token| parser.push(token, &mut deltas));
        ids.extend(deltas.iter().collect::<Reply>().tool_calls.into_iter().map(|call| call.id));
    }
    assert_eq!(ids.len(), 6);
    assert!(ids.iter().all(|id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())), "{ids:?}");
}
