use serde_json::{Value, json};

use super::toy::{ALL_WAYS, MarkersAre, TEMPLATES};
use super::{Bot, calls, tool, tools};

fn trip_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "pier": {"type": "string", "description": "Where."},
            "zip": {"type": "string", "pattern": "^[0-9]{5}$"},
            "seats": {"type": "integer", "minimum": 1, "maximum": 9},
            "deck": {"enum": ["sun", "sunset"]},
            "note": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]},
            "return": {"type": "boolean"},
            "cars": {"type": "array", "items": {"$ref": "#/$defs/car"}, "minItems": 1, "maxItems": 2},
        },
        "required": ["seats", "zip", "cars"],
        "$defs": {"car": {
            "type": "object",
            "properties": {"plate": {"type": "string"}, "metres": {"type": "number", "exclusiveMinimum": 0}},
            "required": ["metres"],
        }},
    })
}

/// A validator of that schema alone, which also refuses keys that it does not name.
fn is_a_trip(trip: &Value) -> bool {
    let is_a_car = |car: &Value| {
        let is_right = |(key, value): (&String, &Value)| key == "metres" || (key == "plate" && value.is_string());
        car["metres"].as_f64() > Some(0.0) && car.as_object().unwrap().iter().all(is_right)
    };
    let is_right = |(key, value): (&String, &Value)| match key.as_str() {
        "pier" => value.is_string(),
        "zip" => value.as_str().is_some_and(|zip| zip.len() == 5 && zip.bytes().all(|byte| byte.is_ascii_digit())),
        "seats" => value.as_u64().is_some_and(|seats| (1..=9).contains(&seats)),
        "deck" => value == "sun" || value == "sunset",
        "note" => value.is_null() || value.as_str().is_some_and(|note| note.chars().count() <= 3),
        "return" => value.is_boolean(),
        "cars" => value.as_array().is_some_and(|cars| (1..=2).contains(&cars.len()) && cars.iter().all(is_a_car)),
        _ => false,
    };
    ["seats", "zip", "cars"].iter().all(|key| trip.get(key).is_some()) && trip.as_object().unwrap().iter().all(is_right)
}

/// Its keys are not in the schema's order.
fn trip() -> Value {
    json!({
        "return": false,
        "zip": "00420",
        "cars": [{"metres": 4.5, "plate": "it's \"A\""}, {"metres": 3}],
        "pier": "North\n\"B\" <é>",
        "note": null,
        "deck": "sun",
        "seats": 2,
    })
}

fn trip_tools() -> Value {
    json!([tool("book", trip_schema()), tool("book_all", json!({"type": "object", "properties": {}}))])
}

#[test]
fn a_muddled_model_makes_valid_calls_in_every_format() {
    for (index, (name, _)) in TEMPLATES.into_iter().enumerate() {
        for markers in [MarkersAre::Text, ALL_WAYS[1 + index % 2]] {
            let mut bot = Bot::new(name, markers);
            bot.mind.lock().unwrap().is_muddled = true;
            let text = bot.written(None, "", &json!([["book", trip()], ["book_all", {}]]));
            let mut whole_trips = 0;
            for (choice, samples) in [(json!("required"), 1), (json!({"name": "book"}), 2), (json!("auto"), 1)] {
                let keys = json!({"tools": trip_tools(), "tool_choice": choice, "temperature": 1, "seed": 1, "draft": "none",
                    "num_return_sequences": samples, "max_new_tokens": 400, "max_reasoning_tokens": 4});
                let answer = bot.answer(&text, keys);
                for (sequence, reply) in answer.sequences.iter().zip(&answer.messages) {
                    let about = format!("{name}, {markers:?}, {choice}: {}", sequence.text);
                    let has_call = !reply.tool_calls.is_empty() && reply.content.is_empty();
                    assert!(
                        sequence.constraint_unmet || (!reply.has_unfinished_call && (has_call || choice == "auto")),
                        "{about}"
                    );
                    for call in calls(reply).as_array().unwrap() {
                        assert!(
                            if call[0] == "book" { is_a_trip(&call[1]) } else { *call == json!(["book_all", {}]) },
                            "{about}"
                        );
                        whole_trips += usize::from(call[0] == "book");
                    }
                }
            }
            assert!(whole_trips > 0, "{name}, {markers:?}");
        }
    }
}

#[test]
fn the_grammar_changes_no_valid_reply_and_the_message_renders_back_to_it() {
    for (name, template) in TEMPLATES {
        for markers in ALL_WAYS {
            let mut bot = Bot::new(name, markers);
            let mut replies = vec![("", json!([["book", trip()]])), ("No <need> {\"name\".", json!([]))];
            if !template.contains("calls[:1]") {
                replies.push(("At once.", json!([["book_all", {}], ["book_all", {}]])));
            }
            for (content, made) in replies {
                let text = bot.written(Some("Hm."), content, &made);
                let answer = bot.answer(&text, json!({"tools": trip_tools(), "draft": "none", "max_new_tokens": 900}));
                assert_eq!(bot.toy_text(&answer), text, "{name}, {markers:?}");
                assert_eq!((&*answer.messages[0].content, calls(&answer.messages[0])), (content, made), "{name}");
                assert_eq!(bot.written_for(answer.to_json()["sequences"][0]["message"].take()), text, "{name}");
            }
        }
    }
}

impl Bot {
    fn toy_text(&self, answer: &decode_engine::Answer) -> String {
        decode_engine::Encoder::decode(&*self.toy, &answer.sequences[0].tokens, false)
    }
}

#[test]
fn a_call_that_has_begun_names_a_given_tool_and_fits_its_schema() {
    for (name, _) in TEMPLATES {
        let mut bot = Bot::new(name, MarkersAre::Added);
        let tools = json!([tool("wait", json!({"properties": {"unit": {"const": "days"}}, "required": ["unit"]}))]);
        let text = bot.written(None, "", &json!([["walk", {"unit": 7}]]));
        let reply = bot.message(&text, json!({"tools": tools, "parallel_tool_calls": false}));
        assert_eq!(calls(&reply), json!([["wait", {"unit": "days"}]]), "{name}");
    }
}

#[test]
fn forced_text_is_drafted_and_changes_no_token() {
    let mut bot = Bot::new("json", MarkersAre::Special);
    let text = bot.written(None, "", &json!([["book", {"pier": "B"}]]));
    let drafted = bot.answer(&text, json!({"tools": tools(), "draft_size": 32}));
    let plain = bot.answer(&text, json!({"tools": tools(), "draft": "none"}));
    assert_eq!((&drafted.sequences[0].tokens, &drafted.messages), (&plain.sequences[0].tokens, &plain.messages));
    assert!(drafted.stats.generated_tokens >= 3 * drafted.stats.model_calls, "{:?}", drafted.stats);
}

#[test]
fn beams_and_samples_each_have_their_own_message() {
    let mut bot = Bot::new("numbered", MarkersAre::Special);
    let text = bot.written(None, "", &json!([["book", {"pier": "B"}]]));
    for keys in [json!({"num_beams": 3}), json!({"temperature": 0.1, "seed": 1})] {
        let keys = crate::with(
            &keys,
            json!({"tools": tools(), "tool_choice": "required", "num_return_sequences": 3, "max_new_tokens": 60}),
        );
        let answer = bot.answer(&text, keys);
        assert_eq!(calls(&answer.messages[0]), json!([["book", {"pier": "B"}]]));
        assert!(answer.messages.len() > 1 && answer.messages.len() == answer.sequences.len());
        for (sequence, reply) in answer.sequences.iter().zip(&answer.messages).skip(1) {
            assert!(sequence.constraint_unmet || reply.tool_calls[0].id != answer.messages[0].tool_calls[0].id);
        }
    }
}

#[test]
fn a_call_that_is_cut_off_is_flagged_and_left_out() {
    let mut bot = Bot::new("json", MarkersAre::Special);
    let text = bot.written(None, "", &json!([["wait", {}], ["book", {"pier": "North and then some"}]]));
    for keys in [json!({"max_new_tokens": 70}), json!({"stop": "then"})] {
        let answer = bot.answer(&text, crate::with(&keys, json!({"tools": tools()})));
        let sequence = &answer.to_json()["sequences"][0];
        assert!(sequence["text"].as_str().unwrap().contains("North"), "{sequence}");
        assert_eq!([&sequence["unfinished_call"], &sequence["constraint_unmet"]], [true, true]);
        assert_eq!(
            (calls(&answer.messages[0]), &sequence["message"]["content"]),
            (json!([["wait", {}]]), &Value::Null)
        );
    }
}

#[test]
fn keywords_that_cannot_be_enforced_are_listed_unless_the_tool_is_strict() {
    let list = json!({"type": "array", "items": {"type": "integer"}, "uniqueItems": true});
    let schema = json!({"properties": {"a": list, "b": {"type": "string", "format": "shoe"}}});
    for name in ["json", "tags", "python", "quotes"] {
        let mut bot = Bot::new(name, MarkersAre::Special);
        let mut tools = json!([tool("wait", Value::Null), tool("book", schema.clone())]);
        let mut listed = bot.answer("", json!({"tools": tools})).ignored_keywords.unwrap();
        listed.sort();
        assert_eq!(listed, ["format", "uniqueItems"], "{name}");
        tools[1]["function"]["strict"] = true.into();
        let error = bot.try_answer("", json!({"tools": tools})).unwrap_err();
        assert!(error.key() == Some("tools[1]") && error.to_string().contains("uniqueItems"), "{name}: {error}");
    }
}

#[test]
fn schemas_may_be_recursive_open_wide_or_made_of_parts() {
    let wide: Value = (0..70).map(|index| (format!("k{index:02}"), json!({"type": "integer"}))).collect();
    let node = json!({"properties": {"kids": {"type": "array", "items": {"$ref": "#"}}, "n": {"$ref": "#/properties/m"}, "m": {"type": "integer"}}});
    let parts =
        json!({"allOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {}}, "required": ["b"]}]});
    let pet = |kind| json!({"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]});
    for (schema, arguments) in [
        (node, json!({"kids": [{"kids": [], "n": 1}], "n": 2})),
        (json!({"type": "object"}), json!({"a": "x", "b": {"c": [1, null]}})),
        (json!({"properties": wide, "required": ["k03"]}), json!({"k03": 3, "k69": 69})),
        (parts, json!({"a": "7", "b": [true]})),
        (json!({"properties": {"pet": {"oneOf": [pet("cat"), pet("dog")]}}}), json!({"pet": {"kind": "dog"}})),
    ] {
        for name in ["json", "tags", "python", "quotes"] {
            let (mut bot, made) = (Bot::new(name, MarkersAre::Special), json!([["book", arguments]]));
            let text = bot.written(None, "", &made);
            let answer = bot.answer(&text, json!({"tools": [tool("book", schema.clone())], "draft": "none"}));
            assert_eq!((calls(&answer.messages[0]), answer.ignored_keywords), (made, None), "{name}");
        }
    }
}

#[test]
fn the_names_of_arguments_are_guessed_though_their_order_is_free() {
    let flags: Value =
        ["alpha", "bravo", "charlie", "delta"].into_iter().map(|key| (key, json!({"const": 1}))).collect();
    for name in ["json", "typed", "quotes"] {
        let mut bot = Bot::new(name, MarkersAre::Special);
        let text = bot.written(None, "", &json!([["book", {"alpha": 1, "bravo": 1, "charlie": 1, "delta": 1}]]));
        let keys = json!({"tools": [tool("book", json!({"properties": flags}))], "draft": "ngram", "draft_size": 128});
        let answer = bot.answer(&text, keys);
        assert!(bot.toy_text(&answer) == text && answer.stats.model_calls <= 4, "{name}: {:?}", answer.stats);
    }
}

#[test]
fn hundreds_of_tools_fit_in_one_grammar() {
    let property =
        |index| (format!("argument_{index}"), json!({"type": "string", "description": format!("No. {index}")}));
    let schema = json!({"properties": (0..12).map(property).collect::<Value>()});
    let tools: Value = (0..200).map(|index| tool(&format!("a_server__its_tool_{index}"), schema.clone())).collect();
    for name in ["json", "typed"] {
        let (mut bot, made) =
            (Bot::new(name, MarkersAre::Special), json!([["a_server__its_tool_150", {"argument_7": "x"}]]));
        let text = bot.written(None, "", &made);
        assert_eq!(calls(&bot.message(&text, json!({"tools": tools, "draft": "none"}))), made, "{name}");
    }
}
