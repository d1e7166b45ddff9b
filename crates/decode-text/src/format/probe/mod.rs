//! Finds a layout by rendering the chat template with made-up replies, and comparing what it writes for them.

mod affix;
mod arguments;
mod calls;
mod exam;
mod reasoning;

use serde_json::{Map, Value, json};

use self::affix::{common_header, without_padding};
pub(super) use self::exam::Exam;
use super::layout::{Layout, Reasoning, Text};
use super::pattern::{Pattern, Unit, Units, chars, marked};
use crate::{Chat, ChatTemplate, Markers};

// No template writes these itself, and none of its filters has a reason to change them.
const QUESTION: &str = "probedquestion";
const THOUGHT: &str = "probedthought";
const TEXT: &str = "probedtext";
const NAMES: [&str; 3] = ["probedtoola", "probedtoolb", "probedtoolc"];
/// Mistral's templates refuse an id that is not nine letters and digits.
const IDS: [&str; 3] = ["probedida", "probedidb", "probedidc"];
/// In alphabetical order, since some templates sort them.
const KEYS: [&str; 2] = ["probedkeya", "probedkeyb"];

/// A template is not trusted, and no real one writes a tenth of this for a reply.
const MAX_REPLY_BYTES: usize = 16 << 10;

/// What a template writes, as far as it could be made out, and a call with which to check that.
pub(super) fn layout(template: &ChatTemplate, markers: &Markers) -> (Layout, Option<Exam>) {
    let mut probe = Probe { template, markers, header: Vec::new(), reasoning: None };
    let mut prompts: Vec<_> =
        [None, Some(true), Some(false)].iter().filter_map(|&thinks| probe.render(None, thinks)).collect();
    // A switch can add words to the question itself, and such a prompt cannot be lined up with the others.
    let start = prompts.first().and_then(|prompt| prompt.first()).copied();
    prompts.retain(|prompt| prompt.first().copied() == start);
    let samples =
        [probe.reply(TEXT, None, &[]), probe.reply(TEXT, Some(THOUGHT), &[]), probe.reply("", None, &[json!({})])];
    probe.header = common_header(prompts.iter().chain(samples.iter().flatten()));
    probe.reasoning = reasoning::find(&probe, &prompts);

    let mut layout = Layout { text: probe.text().unwrap_or_default(), ..Layout::default() };
    layout.reasoning = probe.reasoning.clone().map(|reasoning| Reasoning {
        close_begins_turns: layout.has_channels() && probe.header.trim_end().ends_with(reasoning.close.trim()),
        ..reasoning
    });
    calls::add(&probe, &mut layout);
    // Most likely this is the role, in a template that does not open the reply.
    if layout.has_channels() && layout.calls.is_none() && (layout.reasoning.is_none() || !is_tag(&layout.text.open)) {
        layout.text.open.clear();
    }
    (layout, Exam::new(&probe))
}

struct Probe<'a> {
    template: &'a ChatTemplate,
    markers: &'a Markers,
    /// What comes between the question and every reply.
    header: Pattern,
    reasoning: Option<Reasoning>,
}

impl Probe<'_> {
    /// What follows the question: `reply`, or else the opening of one.
    fn render(&self, reply: Option<Value>, thinks: Option<bool>) -> Option<Pattern> {
        let tool = |name| {
            let properties =
                Map::from_iter(KEYS.map(|key| (key.into(), json!({"type": "string", "description": "A."}))));
            let parameters = json!({"type": "object", "properties": properties, "required": []});
            json!({"type": "function", "function": {"name": name, "description": "A.", "parameters": parameters}})
        };
        let switches =
            thinks.iter().flat_map(|&on| ["enable_thinking", "thinking"].map(|name| (name.into(), on.into())));
        let opens_reply = reply.is_none();
        let chat = Chat::from_json([json!({"role": "user", "content": QUESTION})].into_iter().chain(reply).collect());
        let chat = chat.ok()?.add_generation_prompt(opens_reply).template_kwargs(switches.collect()).ok()?;
        let text = self.template.render(&chat.clone().tools(NAMES.map(tool).into()));
        let text = text.or_else(|_| self.template.render(&chat)).ok()?;
        let (_, written) = text.rsplit_once(QUESTION)?;
        (written.len() <= MAX_REPLY_BYTES).then(|| marked(self.markers, written))
    }

    /// A reply with one call for each of `arguments`, without the header.
    fn reply(&self, text: &str, thought: Option<&str>, arguments: &[Value]) -> Option<Pattern> {
        let mut reply = json!({"role": "assistant", "content": text});
        if !arguments.is_empty() {
            let call = |((name, id), arguments)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            reply["tool_calls"] = NAMES.iter().zip(IDS).zip(arguments).map(call).collect();
        }
        // Some templates insist on reasoning, if only an empty one.
        let without = thought.is_none().then(|| self.render(Some(reply.clone()), None)).flatten();
        let written = without.or_else(|| {
            reply["reasoning"] = thought.unwrap_or_default().into();
            self.render(Some(reply), thought.map(|_| true))
        })?;
        Some(written.strip_prefix(&self.header[..]).unwrap_or(&written).to_vec())
    }

    /// The start of a reply, without the empty reasoning that some templates put there.
    fn past_reasoning<'a>(&self, start: &'a [Unit]) -> &'a [Unit] {
        let past = self.reasoning.as_ref().and_then(|Reasoning { open, close, .. }| {
            let (before, after) = start.around(close.trim())?;
            (before.is_blank() || before.trim() == open.trim()).then(|| without_padding(after, close.trailing_blanks()))
        });
        past.unwrap_or(start)
    }

    fn text(&self) -> Option<Text> {
        let reply = self.reply(TEXT, None, &[])?;
        let (before, after) = reply.around(&chars(TEXT))?;
        // An ending such as a full stop cannot be told from the text's own.
        let ending = if is_tag(after) { after.to_vec() } else { Vec::new() };
        Some(Text { open: self.text_open(before).to_vec(), other_opens: Vec::new(), ending })
    }

    /// What opens text, given all that comes before it. Some templates put the text in the reasoning's place.
    fn text_open<'a>(&self, before: &'a [Unit]) -> &'a [Unit] {
        let is_reasoning = self.reasoning.as_ref().is_some_and(|reasoning| reasoning.open.trim() == before.trim());
        if is_reasoning { &[] } else { self.past_reasoning(before) }
    }
}

fn is_tag(pattern: &[Unit]) -> bool {
    matches!(pattern.marker(), Some([Unit::Token(_) | Unit::Char('<' | '['), ..]))
}
