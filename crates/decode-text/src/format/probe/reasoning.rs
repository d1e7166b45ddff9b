//! Finds the markers around reasoning.

use serde_json::json;

use super::affix::{common_prefix, up_to_last_marker};
use super::calls::head_of;
use super::{Probe, TEXT, THOUGHT};
use crate::format::layout::Reasoning;
use crate::format::pattern::{Pattern, Unit, Units, chars, marked};

/// A tag with one of these in its name is taken to hold reasoning.
const TELLING_WORDS: [&str; 3] = ["think", "thought", "reason"];

/// `prompts` are the openings of a reply, with their header.
pub(super) fn find(probe: &Probe<'_>, prompts: &[Pattern]) -> Option<Reasoning> {
    let openings: Vec<_> = prompts.iter().filter_map(|prompt| prompt.strip_prefix(&probe.header[..])).collect();
    let plain_call = probe.reply("", None, &[json!({})]);
    let (open, close) = rendered(probe, &openings, plain_call.as_deref()).or_else(|| mentioned(probe, &openings))?;
    let closes_unopened = plain_call.is_some_and(|call| call.trim_start().starts_with(close.trim()));
    Some(Reasoning { open, close, closes_unopened, close_begins_turns: false })
}

/// The markers that the template puts around a reply's reasoning, before text or before a call.
fn rendered(probe: &Probe<'_>, openings: &[&[Unit]], plain_call: Option<&[Unit]>) -> Option<(Pattern, Pattern)> {
    let (thought, text) = (chars(THOUGHT), chars(TEXT));
    let with_text = probe.reply(TEXT, Some(THOUGHT), &[]).unwrap_or_default();
    let with_call = probe.reply("", Some(THOUGHT), &[json!({})]).unwrap_or_default();
    let (open, _) = with_text.around(&thought).or_else(|| with_call.around(&thought))?;
    let to_text = with_text.around(&thought).and_then(|(_, rest)| Some(rest.around(&text)?.0));
    let to_call = with_call.around(&thought).and_then(|(_, rest)| head_of(rest));

    // What leads to the text or the call is the reasoning's close, and then what opens them without reasoning.
    let plain_text = probe.reply(TEXT, None, &[]).unwrap_or_default();
    let text_open = plain_text.around(&text).map(|(before, _)| before);
    let close = without_opening(to_text, text_open).or_else(|| match (to_text, to_call) {
        (Some(to_text), Some(to_call)) => Some(common_prefix(to_text, to_call)),
        (Some(to_text), None) => Some(to_text),
        (None, _) => without_opening(to_call, plain_call.and_then(head_of)).or_else(|| to_call.map(first_tag)),
    });
    let close = close.filter(|close| !close.is_blank())?;

    // A template that always opens the reasoning has that marker in its header.
    let header = probe.header.trim_end();
    let last_marker = &probe.header[up_to_last_marker(header.split_last().map_or(header, |(_, rest)| rest)).len()..];
    let mut opens = [open].into_iter().chain(openings.iter().copied()).chain([last_marker]);
    let open = opens.find(|open| !open.is_blank() && open.around(close.trim()).is_none())?;
    Some((open.to_vec(), close.to_vec()))
}

fn without_opening<'a>(text: Option<&'a [Unit]>, opening: Option<&[Unit]>) -> Option<&'a [Unit]> {
    text?.strip_suffix(opening.filter(|opening| !opening.is_blank())?).filter(|rest| !rest.is_blank())
}

/// Up to the end of the first marker.
fn first_tag(text: &[Unit]) -> &[Unit] {
    &text
        [..text.iter().position(|unit| matches!(unit, Unit::Token(_) | Unit::Char('>' | ']'))).map_or(0, |end| end + 1)]
}

/// For a template that drops all reasoning: a pair of tags in its source, which a prompt opens or whose name tells.
fn mentioned(probe: &Probe<'_>, openings: &[&[Unit]]) -> Option<(Pattern, Pattern)> {
    let closing_tag = regex::Regex::new(r"(<)/([^<>\s]{1,40}>)|(\[)/([^\[\]\s]{1,40}\])").ok()?;
    let tags = probe.template.sources().flat_map(|source| closing_tag.captures_iter(source));
    tags.map(|tag| tag.extract()).find_map(|(close, [bracket, name])| {
        let open = format!("{bracket}{name}");
        let is_opened = openings.iter().any(|opening| opening.trim_start().starts_with(&marked(probe.markers, &open)));
        let is_telling = TELLING_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        // This is the white space of the models whose templates show none.
        let padded = [format!("{open}\n"), format!("\n{close}\n\n")];
        (is_opened || is_telling).then(|| padded.map(|marker| marked(probe.markers, &marker)).into())
    })
}
