//! The fixed parts of a reply, as characters, marker tokens and slots.

use decode_core::TokenId;

use crate::Markers;

/// A marker that is shorter, such as a quote or a bracket, is common in ordinary text.
const SHORTEST_MARKER: usize = 3;

/// One step of a pattern. What a model writes has only the first two kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    Char(char),
    /// A token that stands for itself. Characters that spell its name do not match it.
    Token(TokenId),
    /// The name of a tool.
    Name,
    /// The id of a call.
    Id,
    /// The number of a call.
    Index,
    /// The name of an argument.
    Key,
    /// White space of which the amount is not known.
    Space,
}

impl Unit {
    pub(super) fn is_blank(self) -> bool {
        matches!(self, Self::Char(' ' | '\t' | '\r' | '\n') | Self::Space)
    }

    pub(super) fn char(self) -> Option<char> {
        match self {
            Self::Char(letter) => Some(letter),
            _ => None,
        }
    }

    pub(super) fn is_in_word(self) -> bool {
        self.char().is_some_and(char::is_alphanumeric)
    }
}

pub(super) type Pattern = Vec<Unit>;

/// A pattern of characters alone.
pub(super) fn chars(text: &str) -> Pattern {
    text.chars().map(Unit::Char).collect()
}

/// A template's text as a model would write it, with each marker's name as its token.
pub(super) fn marked(markers: &Markers, text: &str) -> Pattern {
    let (mut pattern, mut done) = (Vec::new(), 0);
    for (place, token) in markers.find(text) {
        pattern.extend(chars(&text[done..place.start]));
        pattern.push(Unit::Token(token));
        done = place.end;
    }
    [pattern, chars(&text[done..])].concat()
}

/// What patterns and the model's output can be asked.
pub(super) trait Units {
    fn units(&self) -> &[Unit];

    fn is_blank(&self) -> bool {
        self.units().iter().all(|unit| unit.is_blank())
    }

    fn leading_blanks(&self) -> &[Unit] {
        let units = self.units();
        &units[..units.iter().take_while(|unit| unit.is_blank()).count()]
    }

    fn trailing_blanks(&self) -> &[Unit] {
        &self.units()[self.trim_end().len()..]
    }

    fn trim_start(&self) -> &[Unit] {
        &self.units()[self.leading_blanks().len()..]
    }

    fn trim_end(&self) -> &[Unit] {
        let units = self.units();
        &units[..units.iter().rposition(|unit| !unit.is_blank()).map_or(0, |last| last + 1)]
    }

    fn trim(&self) -> &[Unit] {
        self.trim_start().trim_end()
    }

    /// What comes before and after the first `needle`.
    fn around(&self, needle: &[Unit]) -> Option<(&[Unit], &[Unit])> {
        let units = self.units();
        let start = (0..=units.len()).find(|&start| units[start..].starts_with(needle))?;
        Some((&units[..start], &units[start + needle.len()..]))
    }

    /// With each `old` replaced by `new`.
    fn replace(&self, old: &[Unit], new: &[Unit]) -> Pattern {
        let (mut replaced, mut rest) = (Vec::new(), self.units());
        while let Some((before, after)) = rest.around(old) {
            replaced.extend([before, new].concat());
            rest = after;
        }
        [&replaced, rest].concat()
    }

    /// Each stretch of characters, and each other unit alone.
    fn runs(&self) -> impl Iterator<Item = &[Unit]> {
        self.units().chunk_by(|one, next| one.char().is_some() && next.char().is_some())
    }

    /// The characters alone.
    fn text(&self) -> String {
        self.units().iter().filter_map(|unit| unit.char()).collect()
    }

    /// The marker that it begins with, if it has one: a token with any bracket before it, or the text before any JSON,
    /// slot or new line.
    fn marker(&self) -> Option<&[Unit]> {
        let units = self.trim_start();
        let line = first_line(units);
        if line.len() < SHORTEST_MARKER && matches!(units.get(line.len()), Some(Unit::Token(_))) {
            return Some(&units[..=line.len()]);
        }
        let before_json = line.around(&chars("{\"")).map_or(line, |(before, _)| before).trim_end();
        let marker = before_json.strip_suffix(&[Unit::Char('[')]).unwrap_or(before_json).trim_end();
        (marker.len() >= SHORTEST_MARKER).then_some(marker)
    }

    /// The start by which it is told from text. The parser takes this only as it stands, and once it has come the
    /// grammar allows only the rest, so the two agree on where text ends.
    fn lead(&self) -> &[Unit] {
        let units = self.trim_start();
        let line = first_line(units);
        match self.marker() {
            Some(marker) => marker,
            None if line.first() == Some(&Unit::Char(',')) => &line[..1],
            None if line.len() < SHORTEST_MARKER && units.get(line.len()) == Some(&Unit::Name) => {
                units[..units.len().min(line.len() + 2)].trim_end()
            }
            None => line.trim_end(),
        }
    }

    /// What follows the lead.
    fn after_lead(&self) -> &[Unit] {
        &self.trim_start()[self.lead().len()..]
    }
}

impl Units for [Unit] {
    fn units(&self) -> &[Unit] {
        self
    }
}

fn first_line(units: &[Unit]) -> &[Unit] {
    &units[..units.iter().take_while(|unit| unit.char().is_some_and(|letter| letter != '\n')).count()]
}
