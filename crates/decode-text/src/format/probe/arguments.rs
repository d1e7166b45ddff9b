//! Finds how a call's arguments are written.

use serde_json::{Value, json};

use super::affix::common_prefix;
use super::calls::one_call;
use super::{KEYS, Probe};
use crate::format::kinds::Kinds;
use crate::format::layout::{Members, Notation, Wrapper};
use crate::format::pattern::{Pattern, Unit, Units, chars};

const NUMBER: u32 = 73519;
const STRING: &str = "probedvalue";
/// A string that a template which escapes any would change.
const AWKWARD_STRING: &str = "probed<&\n\\value";

/// A call with the [`sample`] arguments, in three parts.
pub(super) struct Found {
    pub(super) head: Pattern,
    pub(super) written: Pattern,
    pub(super) after: Pattern,
    /// Their `end_of_none` still runs to the reply's end.
    pub(super) members: Option<Members>,
    pub(super) notation: Notation,
}

pub(super) fn sample() -> Value {
    json!({KEYS[0]: NUMBER})
}

pub(super) fn find(probe: &Probe<'_>) -> Option<Found> {
    let number = chars(&NUMBER.to_string());
    let one = one_call(probe, sample())?;
    let (before_key, rest) = one.around(&[Unit::Key])?;
    let (open, after_value) = rest.around(&number)?;
    let two = one_call(probe, json!({KEYS[0]: NUMBER, KEYS[1]: NUMBER}))?;
    let (between_values, _) = two.around(&number)?.1.around(&number)?;
    let between = between_values.strip_suffix(&[&[Unit::Key], open].concat()[..])?;
    let parts = Parts { probe, before_key, open, between, after_value };
    let (head, after, members, notation) = parts.object().or_else(|| parts.members())?;
    let written = one[head.len()..one.len() - after.len()].to_vec();
    head.contains(&Unit::Name).then(|| Found { head: head.to_vec(), written, after: after.to_vec(), members, notation })
}

/// What surrounds keys and numbers: `before_key` KEY `open` 1 `between` KEY `open` 2 `after_value`.
struct Parts<'a> {
    probe: &'a Probe<'a>,
    before_key: &'a [Unit],
    open: &'a [Unit],
    between: &'a [Unit],
    after_value: &'a [Unit],
}

/// The head, what follows the arguments, and how they are written.
type Split<'a> = (&'a [Unit], &'a [Unit], Option<Members>, Notation);

impl<'a> Parts<'a> {
    /// What follows the key when its value is `value`.
    fn after_key(&self, value: Value) -> Option<Pattern> {
        Some(one_call(self.probe, json!({KEYS[0]: value}))?.around(&[Unit::Key])?.1.to_vec())
    }

    /// Whether `True`, `None` or single quotes are written anywhere.
    fn is_pythonic(&self) -> bool {
        let signs = ["True", "None", &format!("'{STRING}'")].map(chars);
        let values = [json!(true), json!([STRING, null, true]), json!({STRING: true})];
        let mut texts = values.into_iter().filter_map(|value| self.after_key(value));
        texts.any(|text| signs.iter().any(|sign| text.around(sign).is_some()))
    }

    fn object(&self) -> Option<Split<'a>> {
        let key_quote = self.before_key.last().filter(|unit| matches!(unit, Unit::Char('"' | '\'')));
        let key_quote = Vec::from_iter(key_quote.copied());
        let head = self.before_key.strip_suffix(&key_quote[..])?.trim_end().strip_suffix(&[Unit::Char('{')])?;
        let after = self.after_value.trim_start().strip_prefix(&[Unit::Char('}')])?;
        let colon = self.open.strip_prefix(&key_quote[..]).filter(|colon| colon.trim() == chars(":"))?;
        let comma = self.between.strip_suffix(&key_quote[..]).filter(|comma| comma.trim() == chars(","))?;
        let with_string = self.after_key(STRING.into())?;
        let (quote, _) = with_string.strip_prefix(self.open)?.around(&chars(STRING))?;
        let notation = Notation {
            quote: (quote.len() > 1 || matches!(quote, [Unit::Token(_)])).then(|| quote.to_vec()),
            has_bare_keys: key_quote.is_empty(),
            is_pythonic: self.is_pythonic(),
            comma: comma.to_vec(),
            colon: colon.to_vec(),
        };
        Some((head, after, None, notation))
    }

    fn members(&self) -> Option<Split<'a>> {
        let close = common_prefix(self.after_value, self.between);
        let after = &self.after_value[close.len()..];
        let none = one_call(self.probe, json!({}))?;
        let head = common_prefix(self.before_key, &none);

        // A tag can say of which kind its value is.
        let wrapper_of = |value: Value, spellings: &[&str]| {
            let (kinds, text) = (Kinds::of(&value), self.after_key(value)?);
            let text = text.strip_suffix(after)?;
            let around = |spelling: &&str| match kinds {
                Kinds::STRING => text.around(&chars(spelling)),
                _ => Some((text.strip_suffix(&[&chars(spelling), close].concat()[..])?, close)),
            };
            let (open, close) = spellings.iter().find_map(around)?;
            Some(Wrapper { kinds, open: open.to_vec(), close: close.to_vec() })
        };
        let mut strings = Vec::from_iter(wrapper_of(STRING.into(), &[STRING]));
        let awkward = wrapper_of(AWKWARD_STRING.into(), &[AWKWARD_STRING]);
        if awkward.is_none() && strings.first().is_some_and(|string| string.close.marker().is_none()) {
            // Strings are in quotes and have escapes, as they are inside other values.
            strings.clear();
        }
        strings.extend(awkward);
        let others = [
            wrapper_of(json!(true), &["true", "True"]),
            wrapper_of(json!(null), &["null", "None"]),
            wrapper_of(json!([NUMBER]), &[&format!("[{NUMBER}]")]),
            wrapper_of(json!({}), &["{}"]),
        ];
        let found: Vec<_> = strings.into_iter().chain(others.into_iter().flatten()).collect();
        let rest = Kinds::ALL - found.iter().map(|wrapper| wrapper.kinds).collect();
        let like_numbers = Wrapper { kinds: rest, open: self.open.to_vec(), close: close.to_vec() };

        let members = Members {
            before_first_key: self.before_key[head.len()..].to_vec(),
            before_next_key: self.between[close.len()..].to_vec(),
            wrappers: merged(found.into_iter().chain([like_numbers])),
            end_of_none: none[head.len()..].to_vec(),
        };
        Some((head, after, Some(members), Notation { is_pythonic: self.is_pythonic(), ..Notation::json() }))
    }
}

/// One wrapper for all the kinds that are wrapped alike.
fn merged(wrappers: impl Iterator<Item = Wrapper>) -> Vec<Wrapper> {
    let mut merged: Vec<Wrapper> = Vec::new();
    for wrapper in wrappers {
        match merged.iter_mut().find(|known| known.open == wrapper.open && known.close == wrapper.close) {
            Some(known) => known.kinds = known.kinds | wrapper.kinds,
            None => merged.push(wrapper),
        }
    }
    merged
}
