//! What renderings have in common at either end, cut where no marker is split.

use crate::format::pattern::{Pattern, Unit};

fn shared_len<'a>(one: impl Iterator<Item = &'a Unit>, other: impl Iterator<Item = &'a Unit>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

/// The start of all `texts`: the whole of one, or up to the end of a marker or of white space.
pub(super) fn common_header<'a>(texts: impl Iterator<Item = &'a Pattern> + Clone) -> Pattern {
    let Some(shortest) = texts.clone().min_by_key(|text| text.len()) else { return Vec::new() };
    let len = texts.map(|text| shared_len(text.iter(), shortest.iter())).min().unwrap_or_default();
    if len == shortest.len() { shortest.clone() } else { up_to_last_marker(&shortest[..len]).to_vec() }
}

/// Without whatever follows the last marker or white space.
pub(super) fn up_to_last_marker(text: &[Unit]) -> &[Unit] {
    let ends_a_part = |unit: &Unit| unit.is_blank() || matches!(unit, Unit::Token(_) | Unit::Char('>' | ']'));
    &text[..text.iter().rposition(ends_a_part).map_or(0, |last| last + 1)]
}

/// The start of both, short of a word or a tag that goes on differently in them.
pub(super) fn common_prefix<'a>(one: &'a [Unit], other: &[Unit]) -> &'a [Unit] {
    let mut len = shared_len(one.iter(), other.iter());
    if len == one.len().min(other.len()) {
        return &one[..len];
    }
    let bracket =
        one[..len].iter().rposition(|unit| matches!(unit, Unit::Char('<' | '>' | '[' | ']') | Unit::Token(_)));
    if let Some(bracket) = bracket.filter(|&bracket| matches!(one[bracket], Unit::Char('<' | '['))) {
        len = bracket;
    }
    while len > 0 && one[len - 1].is_in_word() && one[len].is_in_word() {
        len -= 1;
    }
    &one[..len]
}

/// The end of both, from the start of a marker on.
pub(super) fn common_ending<'a>(one: &'a [Unit], other: &[Unit]) -> &'a [Unit] {
    let shared = &one[one.len() - shared_len(one.iter().rev(), other.iter().rev())..];
    if shared.len() == other.len() {
        return shared;
    }
    let begins_a_part = |unit: &Unit| unit.is_blank() || matches!(unit, Unit::Token(_) | Unit::Char('<' | '['));
    &shared[shared.iter().position(begins_a_part).unwrap_or(shared.len())..]
}

/// Without as much of `padding` as it begins with.
pub(super) fn without_padding<'a>(text: &'a [Unit], padding: &[Unit]) -> &'a [Unit] {
    &text[shared_len(text.iter(), padding.iter())..]
}
