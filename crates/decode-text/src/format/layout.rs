//! The one description of a reply, which both the parser and the grammar read.

use std::collections::HashSet;

use decode_core::TokenId;

use super::kinds::Kinds;
use super::pattern::{Pattern, Unit, Units, chars};

/// How a model lays out reasoning, text and calls. White space at either end of a pattern is what the template puts
/// there. A model may leave it out, and it is no part of the message.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub(super) reasoning: Option<Reasoning>,
    pub(super) text: Text,
    pub(super) calls: Option<Calls>,
}

#[derive(Clone, Debug)]
pub(super) struct Reasoning {
    pub(super) open: Pattern,
    pub(super) close: Pattern,
    /// Whether a reply without reasoning still writes `close`.
    pub(super) closes_unopened: bool,
    /// Whether every prompt ends with `close`, because that is how any message is followed by the assistant's.
    pub(super) close_begins_turns: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Text {
    /// What begins the answer. It is blank unless the format has channels.
    pub(super) open: Pattern,
    /// Channels that also hold text, such as a remark before a call.
    pub(super) other_opens: Vec<Pattern>,
    /// What the template writes after the answer, with the end token.
    pub(super) ending: Pattern,
}

/// A *head* is all that comes before a call's arguments, and has the tool's name in it.
#[derive(Clone, Debug)]
pub(super) struct Calls {
    /// The heads of a first call that no text comes before.
    pub(super) first: Vec<Pattern>,
    /// The heads of a first call that follows text.
    pub(super) after_text: Vec<Pattern>,
    /// The head of a further call, if there can be one.
    pub(super) next: Option<Pattern>,
    /// How each argument is wrapped. Without it the arguments are one object.
    pub(super) members: Option<Members>,
    pub(super) notation: Notation,
    /// What follows each call's arguments.
    pub(super) end: Pattern,
    /// What follows the last call.
    pub(super) close: Pattern,
    /// What the template writes after that, with the end token.
    pub(super) ending: Pattern,
}

/// Arguments that are written one by one, in tags or as in a call of Python's.
#[derive(Clone, Debug)]
pub(super) struct Members {
    pub(super) before_first_key: Pattern,
    pub(super) before_next_key: Pattern,
    /// The grammar uses the first that suits a value's kind.
    pub(super) wrappers: Vec<Wrapper>,
    /// Takes the place of [`Calls::end`] in a call without arguments.
    pub(super) end_of_none: Pattern,
}

/// What stands between a key and its value, and after the value. Unless `close` is blank, a string is written as it
/// is, with no quotes or escapes.
#[derive(Clone, Debug)]
pub(super) struct Wrapper {
    pub(super) kinds: Kinds,
    pub(super) open: Pattern,
    pub(super) close: Pattern,
}

/// How values are written.
#[derive(Clone, Debug)]
pub(super) struct Notation {
    /// What stands on both sides of a string that has no escapes, in place of JSON's quotes.
    pub(super) quote: Option<Pattern>,
    pub(super) has_bare_keys: bool,
    /// Whether `True`, `False`, `None` and single quotes occur.
    pub(super) is_pythonic: bool,
    pub(super) comma: Pattern,
    pub(super) colon: Pattern,
}

impl Notation {
    pub(super) fn json() -> Self {
        Self { quote: None, has_bare_keys: false, is_pythonic: false, comma: chars(", "), colon: chars(": ") }
    }

    pub(super) fn is_json(&self) -> bool {
        self.quote.is_none() && !self.has_bare_keys && !self.is_pythonic
    }
}

impl Members {
    /// All that comes before a value.
    pub(super) fn before_value(&self, is_first: bool, wrapper: &Wrapper) -> Pattern {
        let before_key = if is_first { &self.before_first_key } else { &self.before_next_key };
        [&before_key[..], &[Unit::Key], &wrapper.open].concat()
    }
}

impl Layout {
    /// Whether text, like reasoning and calls, begins with a marker.
    pub(super) fn has_channels(&self) -> bool {
        !self.text.open.is_blank()
    }

    /// The markers that begin text.
    pub(super) fn text_opens(&self) -> impl Iterator<Item = &Pattern> {
        [&self.text.open].into_iter().chain(&self.text.other_opens).filter(|open| !open.is_blank())
    }

    /// What ends a channel of text when another channel follows.
    pub(super) fn channel_break(&self) -> Option<&Pattern> {
        self.reasoning.as_ref().filter(|_| self.has_channels()).map(|reasoning| &reasoning.close)
    }

    /// The tokens that are markers.
    pub(super) fn tokens(&self) -> HashSet<TokenId> {
        let mut patterns: Vec<_> = self.text_opens().chain([&self.text.ending]).collect();
        patterns.extend(self.reasoning.iter().flat_map(|reasoning| [&reasoning.open, &reasoning.close]));
        if let Some(calls) = &self.calls {
            patterns.extend(calls.first.iter().chain(&calls.after_text).chain(&calls.next));
            patterns.extend([&calls.end, &calls.close, &calls.ending].into_iter().chain(&calls.notation.quote));
            if let Some(members) = &calls.members {
                patterns.extend([&members.before_first_key, &members.before_next_key, &members.end_of_none]);
                patterns.extend(members.wrappers.iter().flat_map(|wrapper| [&wrapper.open, &wrapper.close]));
            }
        }
        let token = |unit: &Unit| if let Unit::Token(token) = *unit { Some(token) } else { None };
        patterns.into_iter().flatten().filter_map(token).collect()
    }
}
