//! The tokens that give a chat its structure, and how a client's text is kept from becoming one.

mod guard;
mod split;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, Anchored, Input, MatchKind, StartKind};
use decode_core::{TokenId, Vocabulary};

pub(crate) use self::guard::{Guard, LABEL, is_own_character};
pub(crate) use self::split::{added_around, split, split_plain};
use crate::template::probe::Writing;
use crate::{ChatTemplate, Encoder};

/// A marker's place in a text, and its token.
pub(crate) type Span = (Range<usize>, TokenId);

/// A model's markers: its special tokens, and those of its other added tokens that give a chat its structure.
///
/// An added token is a marker if the chat template writes it, if it is named like `<|this|>`, or if it is a tag for
/// thinking or calls. Added words, white space and HTML tags are ordinary text.
#[derive(Clone, Debug)]
pub struct Markers {
    names: BTreeMap<TokenId, String>,
    /// Finds the names, of which it knows each by its place in `tokens`.
    finder: AhoCorasick,
    tokens: Vec<TokenId>,
    first_characters: HashSet<char>,
    /// The first word of each name, such as `im_end`.
    words: HashSet<String>,
    /// Those that a model writes within its own turn, such as `<think>`.
    of_answers: HashSet<TokenId>,
    /// What the tokenizer gives for a character that it cannot spell.
    unknown: Option<TokenId>,
}

impl Markers {
    /// Finds an encoder's markers. This reads its whole vocabulary, so keep the result.
    pub fn new(encoder: &(impl Encoder + ?Sized)) -> Self {
        let habits = encoder.chat_template().into_iter().flat_map(ChatTemplate::all_habits);
        let writings: Vec<&Writing> = habits.map(|habits| &habits.writing).collect();
        let named = |token| Some((token, String::from_utf8(encoder.bytes(token).to_vec()).ok()?));
        let added = encoder.added_tokens().into_iter().filter_map(named).filter(|(_, name)| !name.is_empty());
        let (mut names, mut others): (BTreeMap<_, _>, BTreeMap<_, _>) =
            added.partition(|(token, name)| encoder.is_special(*token) || is_named_as_marker(name));

        others.retain(|_, name| !is_ordinary(name));
        let others = Self::of(others);
        let written = writings.iter().flat_map(|writing| others.find(&writing.all));
        names.extend(written.map(|(_, token)| (token, others.names[&token].clone())));

        let mut markers = Self::of(names);
        markers.of_answers = markers.find_those_of_answers(&writings, |token| encoder.is_special(token));
        let unspellable = encoder.encode_bare("\u{10fffd}").unwrap_or_default();
        markers.unknown = unspellable.into_iter().find(|&token| markers.contains(token));
        markers
    }

    /// Whether `token` is a marker.
    pub fn contains(&self, token: TokenId) -> bool {
        self.names.contains_key(&token)
    }

    /// The marker that is written as `name`.
    pub fn id(&self, name: &str) -> Option<TokenId> {
        self.at_start(name).filter(|&(length, _)| length == name.len()).map(|(_, token)| token)
    }

    /// The markers' names in a text, with their tokens. Of names that start at the same place, the longest counts.
    pub fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, TokenId)> + 'a {
        self.finder.find_iter(text).map(|found| (found.range(), self.tokens[found.pattern()]))
    }

    /// Cuts a text after the first character of each name that `vocabulary` would take for a token even where it takes
    /// special tokens' names for text. So no piece holds such a name whole.
    pub fn cut<'a>(&self, vocabulary: &(impl Vocabulary + ?Sized), text: &'a str) -> Vec<&'a str> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        for (place, character) in text.char_indices() {
            if self.first_characters.contains(&character)
                && self.at_start(&text[place..]).is_some_and(|(_, token)| !vocabulary.is_special(token))
            {
                pieces.push(&text[start..place + character.len_utf8()]);
                start = place + character.len_utf8();
            }
        }
        pieces.push(&text[start..]);
        pieces
    }

    fn of(names: BTreeMap<TokenId, String>) -> Self {
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).start_kind(StartKind::Both);
        Self {
            finder: builder.build(names.values()).expect("a vocabulary has less than 2 GiB of names"),
            tokens: names.keys().copied().collect(),
            first_characters: names.values().filter_map(|name| name.chars().next()).collect(),
            words: names.values().map(|name| first_word(name).to_owned()).filter(|word| !word.is_empty()).collect(),
            of_answers: HashSet::new(),
            unknown: None,
            names,
        }
    }

    /// The length and the token of the name that `text` starts with.
    fn at_start(&self, text: &str) -> Option<(usize, TokenId)> {
        let found = self.finder.find(Input::new(text).anchored(Anchored::Yes))?;
        Some((found.end(), self.tokens[found.pattern()]))
    }

    fn find_those_of_answers(&self, writings: &[&Writing], is_special: impl Fn(TokenId) -> bool) -> HashSet<TokenId> {
        let tokens_of = |text| self.find(text).map(|(_, token)| token);
        let (mut of_turns, mut of_reasoning) = (HashSet::new(), HashSet::new());
        for Writing { between_turns, before_result, around_reasoning: [before, after], .. } in writings {
            of_turns.extend(tokens_of(between_turns).chain(tokens_of(before_result).last()));
            of_reasoning.extend([tokens_of(before).last(), tokens_of(after).next()].into_iter().flatten());
        }
        // Some templates write an empty `<think></think>` before every answer, which looks like a part of the turn's frame.
        let is_of_answers = |&token: &TokenId| {
            self.names[&token].to_lowercase().contains("think")
                || (!of_turns.contains(&token) && (!is_special(token) || of_reasoning.contains(&token)))
        };
        self.tokens.iter().copied().filter(is_of_answers).collect()
    }
}

fn is_named_as_marker(name: &str) -> bool {
    let is_within = |open, close| name.starts_with(open) && name.ends_with(close);
    let is_tag = is_within("<", ">") || is_within("[", "]");
    let lower = name.to_lowercase();
    let is_known_tag = is_tag && ["think", "tool_call", "tool_response"].iter().any(|word| lower.contains(word));
    is_within("<|", "|>") || is_within("<｜", "｜>") || is_known_tag
}

/// Words, and runs of ASCII signs such as `{{`, which a template holds by chance.
fn is_ordinary(name: &str) -> bool {
    let is_all = |test: fn(char) -> bool| name.chars().all(|character| character.is_whitespace() || test(character));
    let is_tag = name.len() > 2 && name.starts_with('<') && name.ends_with('>');
    is_all(char::is_alphanumeric) || (is_all(|character| character.is_ascii_punctuation()) && !is_tag)
}

fn first_word(text: &str) -> &str {
    let is_gap = |character: char| !character.is_alphanumeric() && character != '_';
    text.split(is_gap).find(|word| !word.is_empty()).unwrap_or_default()
}
