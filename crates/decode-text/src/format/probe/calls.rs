//! Finds what stands before, between and after calls.

use serde_json::Value;

use super::affix::{common_ending, common_prefix};
use super::arguments::{self, Found};
use super::{IDS, KEYS, NAMES, Probe, TEXT};
use crate::format::layout::{Calls, Layout};
use crate::format::pattern::{Pattern, Unit, Units, chars};

/// What comes before the first call's name.
pub(super) fn head_of(reply: &[Unit]) -> Option<&[Unit]> {
    Some(reply.around(&chars(NAMES[0]))?.0)
}

/// With slots in place of the made-up names, ids and keys.
pub(super) fn slotted(reply: &[Unit]) -> Pattern {
    let slots = [(&NAMES[..], Unit::Name), (&IDS, Unit::Id), (&KEYS, Unit::Key)];
    let words = slots.iter().flat_map(|&(words, slot)| words.iter().map(move |word| (chars(word), slot)));
    words.fold(reply.to_vec(), |reply, (word, slot)| reply.replace(&word, &[slot]))
}

/// Adds the calls to `layout`, if the template writes any that can be made out.
pub(super) fn add(probe: &Probe<'_>, layout: &mut Layout) -> Option<()> {
    let Found { head, written, after, mut members, notation } = arguments::find(probe)?;
    let sample = arguments::sample();

    let several = |count| probe.reply("", None, &vec![sample.clone(); count]).map(|reply| slotted(&reply));
    let gaps = several(3).map(|reply| between(&reply, &written)).unwrap_or_default();
    let is_numbered = gaps.len() == 2 && gaps[0] != gaps[1];
    let numbered = |head: &[Unit]| if is_numbered { with_index(head) } else { head.to_vec() };

    let ending = common_ending(&after, &layout.text.ending).to_vec();
    let after = &after[..after.len() - ending.len()];
    let end = gaps.first().map_or(after, |gap| common_prefix(after, gap));
    let close = after[end.len()..].to_vec();
    if let Some(members) = &mut members {
        members.end_of_none = members.end_of_none.strip_suffix(&[&close[..], &ending].concat()[..])?.to_vec();
    }

    let mut first = probe.past_reasoning(&head);
    if let Some(close) = layout.channel_break() {
        // An empty channel of text before the call is the template's doing.
        first = first.strip_prefix(&[&layout.text.open[..], close].concat()[..]).unwrap_or(first);
    }
    let mut after_text = Vec::new();
    let with_text = probe.reply(TEXT, None, &[sample]).map(|reply| slotted(&reply)).unwrap_or_default();
    if let Some((open, rest)) = with_text.around(&chars(TEXT))
        && let Some((head, _)) = rest.around(&written).filter(|(head, _)| head.contains(&Unit::Name))
    {
        let open = probe.text_open(open);
        if layout.has_channels() && open != layout.text.open {
            layout.text.other_opens.push(open.to_vec());
        }
        if !layout.channel_break().is_some_and(|close| head.starts_with(close)) {
            after_text.push(numbered(head));
        }
    }
    let first = numbered(first);
    if !layout.has_channels() && after_text.iter().all(|head| head.trim() != first.trim()) {
        after_text.push(first.clone());
    }
    // Without a marker, a call can be told from text only at the start.
    after_text.retain(|head| head.marker().is_some());

    let next = gaps.first().map(|gap| numbered(&gap[end.len()..]));
    let end = end.to_vec();
    layout.calls = Some(Calls { first: vec![first], after_text, next, members, notation, end, close, ending });
    Some(())
}

/// What stands between the arguments of successive calls.
fn between(reply: &[Unit], arguments: &[Unit]) -> Vec<Pattern> {
    let (mut gaps, mut rest) = (Vec::new(), reply.around(arguments).map(|(_, rest)| rest));
    while let Some((gap, after)) = rest.and_then(|rest| rest.around(arguments)) {
        gaps.push(gap.to_vec());
        rest = Some(after);
    }
    gaps.retain(|gap| gap.contains(&Unit::Name));
    gaps
}

/// With a slot for each digit that stands alone.
fn with_index(head: &[Unit]) -> Pattern {
    let is_in_word =
        |index: Option<usize>| index.and_then(|index| head.get(index)).is_some_and(|unit| unit.is_in_word());
    let slot = |(index, &unit): (usize, &Unit)| {
        let is_digit = unit.char().is_some_and(|letter| letter.is_ascii_digit());
        if is_digit && !is_in_word(index.checked_sub(1)) && !is_in_word(Some(index + 1)) { Unit::Index } else { unit }
    };
    head.iter().enumerate().map(slot).collect()
}

/// A call of the first tool with these arguments, with slots.
pub(super) fn one_call(probe: &Probe<'_>, arguments: Value) -> Option<Pattern> {
    probe.reply("", None, &[arguments]).map(|reply| slotted(&reply)).filter(|reply| reply.contains(&Unit::Name))
}
