//! Reads the `response_template` of transformers, with which a model declares how it writes a reply.
//!
//! That says what a parser should take, but not which white space the model writes, and a grammar needs to know. So a
//! part that probing found is kept if it has the declared markers. Otherwise the declared one takes its place.

mod anchors;

use serde_json::Value;

use self::anchors::Anchors;
use super::kinds::Kinds;
use super::layout::{Calls, Layout, Members, Notation, Reasoning, Wrapper};
use super::pattern::{Pattern, Unit, Units, chars, marked};
use crate::Markers;

const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

pub(super) fn apply(template: &Value, layout: &mut Layout, markers: &Markers) {
    let (fields, anchors) = (&template["fields"], Anchors::new(markers, "name"));
    if let Some(field) = REASONING_FIELDS.iter().find_map(|name| fields.get(name))
        && let ([open, ..], [close, ..]) = (&anchors.of(field, "open")[..], &anchors.of(field, "close")[..])
        && !layout.reasoning.as_ref().is_some_and(|found| agree(&found.open, open) && agree(&found.close, close))
    {
        let (open, close) =
            ([open, &[Unit::Space][..]].concat(), [&[Unit::Space], &close[..], &[Unit::Space]].concat());
        layout.reasoning = Some(Reasoning { open, close, closes_unopened: false, close_begins_turns: false });
    }

    let mut text_close = None;
    if let [open, others @ ..] = &anchors.of(&fields["content"], "open")[..]
        && !layout.has_channels()
    {
        (layout.text.open, layout.text.other_opens) = (open.clone(), others.to_vec());
        text_close = anchors.of(&fields["content"], "close").into_iter().next();
        if let Some(close) = text_close.as_ref().filter(|close| !agree(&layout.text.ending, close)) {
            layout.text.ending.splice(..0, close.iter().copied());
        }
    }

    if let Some(mut declared) = calls(&fields["tool_calls"], markers) {
        let is_the_same = |found: &Calls| {
            found.members.is_some() == declared.members.is_some()
                && found.first.iter().any(|found| declared.first.iter().any(|head| agree(found, head)))
        };
        if !layout.calls.as_ref().is_some_and(is_the_same) {
            let closed =
                text_close.iter().flat_map(|close| declared.first.iter().map(move |head| [&close[..], head].concat()));
            declared.after_text.extend(closed.collect::<Vec<_>>());
            declared.ending.clone_from(&layout.text.ending);
            layout.calls = Some(declared);
        }
    }
}

fn agree(found: &[Unit], declared: &[Unit]) -> bool {
    found.around(declared.lead()).is_some()
}

/// `None` for a field whose calls no layout can describe.
fn calls(field: &Value, markers: &Markers) -> Option<Calls> {
    let function = field["transform"].get("function").unwrap_or(&field["transform"]);
    let (name, arguments) = (source(function, "name")?, source(function, "arguments")?);
    let anchors = Anchors::new(markers, &name);
    let opens = anchors.of(field, "open");
    let close = anchors.of(field, "close").into_iter().next().unwrap_or_default();
    let (settings, has_name) = (&field["content_args"], opens.first()?.contains(&Unit::Name));

    let mut inner = Inner::default();
    let mut notation = Notation::json();
    match field["content"].as_str()? {
        "json" => {
            notation.has_bare_keys = settings["unquoted_keys"] == true;
            notation.quote = settings["string_delims"][0][0].as_str().map(|quote| marked(markers, quote));
            if !notation.is_json() {
                (notation.comma, notation.colon) = (chars(","), chars(":"));
            }
            if !has_name {
                let [name, arguments] = [&name, &arguments].map(|path| path.strip_prefix("content.").unwrap_or(path));
                inner.head =
                    [chars(&format!(r#"{{"{name}": ""#)), vec![Unit::Name], chars(&format!(r#"", "{arguments}": "#))]
                        .concat();
                inner.end = chars("}");
                inner.is_list = field["transform_each"] == true || (function.is_null() && field["repeats"] != true);
            }
        }
        "python-call-list" => {
            notation.is_pythonic = true;
            let wrapper = Wrapper { kinds: Kinds::ALL, open: chars("="), close: Vec::new() };
            inner =
                Inner { head: [vec![Unit::Name], chars("(")].concat(), end: chars(")"), is_list: true, members: None };
            inner.members = Some((Vec::new(), chars(", "), wrapper));
        }
        "xml-inline" if has_name => {
            let (before_key, open, close) = anchors.tag(settings["tag_pattern"].as_str()?)?;
            let before_key = [vec![Unit::Space], before_key].concat();
            inner.members = Some((before_key.clone(), before_key, Wrapper { kinds: Kinds::ALL, open, close }));
        }
        _ => return None,
    }
    Some(inner.between(&opens, &close, field["repeats"] == true, notation))
}

/// The placeholder from which a field's `transform` takes a call's `part`.
fn source(function: &Value, part: &str) -> Option<String> {
    let placeholder = |value: &Value| Some(value.as_str()?.strip_prefix('{')?.strip_suffix('}')?.to_owned());
    match function {
        Value::Null => Some(part.to_owned()),
        Value::String(_) => Some(format!("{}.{part}", placeholder(function)?)),
        _ => placeholder(&function[part]),
    }
}

/// A call as the field's kind of content writes it.
#[derive(Default)]
struct Inner {
    head: Pattern,
    end: Pattern,
    /// Whether the calls are one list, in brackets.
    is_list: bool,
    /// What comes before the first key and before a further one, and around a value.
    members: Option<(Pattern, Pattern, Wrapper)>,
}

impl Inner {
    fn between(self, opens: &[Pattern], close: &[Unit], repeats: bool, notation: Notation) -> Calls {
        let space = &[Unit::Space][..];
        let bracket = if self.is_list { chars("[") } else { Vec::new() };
        let head = |open: &Pattern| {
            [space, open, if self.head.is_empty() { &[] } else { space }, &bracket, &self.head].concat()
        };
        let first: Vec<_> = opens.iter().map(head).collect();
        let (next, end, close) = match self.is_list {
            true => (Some([chars(", "), self.head].concat()), self.end, [&chars("]"), space, close].concat()),
            false => (repeats.then(|| first[0].clone()), [&self.end, space, close].concat(), Vec::new()),
        };
        let members = self.members.map(|(before_first_key, before_next_key, wrapper)| Members {
            before_first_key,
            before_next_key,
            wrappers: vec![wrapper],
            end_of_none: end.clone(),
        });
        let after_text = first.iter().filter(|head| head.marker().is_some()).cloned().collect();
        Calls { first, after_text, next, members, notation, end, close, ending: Vec::new() }
    }
}
