//! Finds out how a template treats a chat, by rendering a few made-up ones.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::Chat;

const SYSTEM: &str = "probe system";
const QUESTION: &str = "probe question";
const REASONING: &str = "probe reasoning";
const ANSWER: &str = "probe answer";
const FOLLOW_UP: &str = "probe follow-up";
const ARGUMENT: &str = "probe argument";
const RESULT: &str = "probe result";
/// The longest text in brackets that counts as a tag.
const MAX_TAG_BYTES: usize = 48;

/// What a template does with an assistant's text in a turn that also has calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TextBesideCalls {
    /// It writes the text, or has no way to.
    #[default]
    AsGiven,
    /// It writes the text in the place of reasoning, and so drops it once an answer follows.
    AsReasoning,
    /// It drops the text, unless that is a turn of its own.
    InOwnTurn,
}

/// The form in which a template takes a turn that has calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CallForm {
    /// An empty `content` must stand for none.
    pub(crate) needs_content: bool,
    /// The `arguments` must be the JSON text, and not the object.
    pub(crate) needs_text: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Habits {
    pub(crate) knows_developer: bool,
    pub(crate) calls: CallForm,
    /// Whether it can write `arguments` that are any text.
    pub(crate) takes_text_arguments: bool,
    pub(crate) text_beside_calls: TextBesideCalls,
    pub(crate) writing: Writing,
}

/// Samples of the template's own text, in which its markers can be looked for.
#[derive(Debug, Default)]
pub(crate) struct Writing {
    /// Its source, and all that it rendered.
    pub(crate) all: String,
    /// What it wrote from one turn's text to the next one's.
    pub(crate) between_turns: String,
    /// What it wrote up to a tool's result.
    pub(crate) before_result: String,
    /// What it wrote before and after reasoning.
    pub(crate) around_reasoning: [String; 2],
    /// The tags of its source, such as `<think>`, which it may look for in a message.
    pub(crate) tags: HashSet<String>,
}

/// The text up to the first closing bracket, if that comes soon.
pub(crate) fn leading_tag(text: &str) -> Option<&str> {
    let end = text.bytes().take(MAX_TAG_BYTES).position(|byte| matches!(byte, b'>' | b']'))?;
    Some(&text[..=end])
}

impl Habits {
    /// `render` gives the template a chat just as it is.
    pub(super) fn probe(source: &str, render: impl Fn(&Chat) -> Option<String>) -> Self {
        let mut probe = Probe { render: &render, all: source.to_owned() };
        let mut habits = Self::default();
        let tags = source.match_indices(['<', '[']).filter_map(|(place, _)| leading_tag(&source[place..]));
        habits.writing.tags = tags.map(str::to_owned).collect();
        // Nothing can be learned from a template that fails on this, and each failure may be slow.
        if probe.show(&[turn("user", QUESTION)], QUESTION).is_some() {
            let names_developer = source.contains("'developer'") || source.contains("\"developer\"");
            let instructed = [turn("developer", SYSTEM), turn("user", QUESTION)];
            habits.knows_developer = names_developer && probe.show(&instructed, SYSTEM).is_some();
            habits.probe_turns(&mut probe);
            habits.probe_calls(&mut probe);
        }
        habits.writing.all = probe.all;
        habits
    }

    fn probe_turns(&mut self, probe: &mut Probe<'_>) {
        let turns =
            [turn("system", SYSTEM), turn("user", QUESTION), turn("assistant", ANSWER), turn("user", FOLLOW_UP)];
        let text = probe.show(&turns, ANSWER).or_else(|| probe.show(&turns[1..], ANSWER)).unwrap_or_default();
        self.writing.between_turns.extend([between(&text, QUESTION, ANSWER), between(&text, ANSWER, FOLLOW_UP)]);
    }

    fn probe_calls(&mut self, probe: &mut Probe<'_>) {
        let form = |needs_content, needs_text| CallForm { needs_content, needs_text };
        let forms = [form(false, false), form(true, false), form(false, true), form(true, true)];
        let rendered = forms.iter().find_map(|&form| Some((form, probe.show(&with_call([call(form)]), ARGUMENT)?)));
        if let Some((form, text)) = rendered {
            self.calls = form;
            self.takes_text_arguments = form.needs_text
                || probe.show(&with_call([call(CallForm { needs_text: true, ..form })]), ARGUMENT).is_some();
            self.text_beside_calls = text_beside_calls(probe, form);
            self.writing.before_result = between(&text, ARGUMENT, RESULT).to_owned();
            self.writing.between_turns.push_str(text.split_once(RESULT).map_or("", |(_, after)| after));
        } else {
            // It knows no calls. A chat that has one should get as far as the error that says so.
            let mut renders = |form| probe.show(&with_call([call(form)]), QUESTION).is_some();
            self.calls = forms.into_iter().find(|&form| renders(form)).unwrap_or_default();
        }
        // Most templates keep reasoning only in the last turn, and some only beside a call.
        let question = turn("user", QUESTION);
        let text = probe.show(&[question.clone(), with_reasoning(turn("assistant", ANSWER))], REASONING);
        let text = text.or_else(|| probe.show(&[question, with_reasoning(call(self.calls))], REASONING));
        if let Some((before, after)) = text.as_ref().and_then(|text| text.split_once(REASONING)) {
            self.writing.around_reasoning = [before.to_owned(), after.to_owned()];
        }
    }
}

fn text_beside_calls(probe: &mut Probe<'_>, form: CallForm) -> TextBesideCalls {
    // Templates that insist on alternating turns refuse this.
    let apart = [
        with_call([turn("assistant", REASONING), call(form)]),
        vec![turn("assistant", ANSWER), turn("user", FOLLOW_UP)],
    ];
    let mut saying = call(form);
    saying["content"] = REASONING.into();
    match probe.show(&with_call([saying]), REASONING) {
        Some(text) if probe.show(&with_call([with_reasoning(call(form))]), REASONING).as_ref() == Some(&text) => {
            TextBesideCalls::AsReasoning
        }
        None if probe.show(&apart.concat(), REASONING).is_some() => TextBesideCalls::InOwnTurn,
        _ => TextBesideCalls::AsGiven,
    }
}

struct Probe<'a> {
    render: &'a dyn Fn(&Chat) -> Option<String>,
    all: String,
}

impl Probe<'_> {
    /// What the messages render as, if that holds `wanted`.
    fn show(&mut self, messages: &[Value], wanted: &str) -> Option<String> {
        let place = json!({"type": "string", "description": "A place"});
        let parameters = json!({"type": "object", "properties": {"place": place}, "required": ["place"]});
        let function = json!({"name": "look_up", "description": "Looks it up", "parameters": parameters});
        let tools = vec![json!({"type": "function", "function": function})];
        // Some templates need tools, some refuse them, and some need a system turn.
        let bare = Chat::of(messages.to_vec());
        let chats = [bare.clone().tools(tools.clone()), bare.clone(), bare.system(SYSTEM).tools(tools)];
        let text = chats.iter().find_map(self.render)?;
        self.all.push_str(&text);
        text.contains(wanted).then_some(text)
    }
}

fn turn(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

fn with_reasoning(mut turn: Value) -> Value {
    for key in ["reasoning_content", "thinking"] {
        turn[key] = REASONING.into();
    }
    turn
}

fn call(form: CallForm) -> Value {
    let arguments = json!({"place": ARGUMENT});
    let arguments = if form.needs_text { arguments.to_string().into() } else { arguments };
    let call = json!({"id": "call00001", "type": "function", "function": {"name": "look_up", "arguments": arguments}});
    let mut turn = json!({"role": "assistant", "tool_calls": [call]});
    if form.needs_content {
        turn["content"] = "".into();
    }
    turn
}

/// A question, then `turns`, of which the last has a call, and then its result.
fn with_call<const N: usize>(turns: [Value; N]) -> Vec<Value> {
    let result = json!({"role": "tool", "tool_call_id": "call00001", "name": "look_up", "content": RESULT});
    [turn("user", QUESTION)].into_iter().chain(turns).chain([result]).collect()
}

/// The text after `start`, up to `end` or to the last.
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).map_or("", |(_, rest)| rest);
    rest.split_once(end).map_or(rest, |(inner, _)| inner)
}
