//! Finds which of several patterns the unread output begins with.

use crate::format::pattern::{Pattern, Unit, Units};

/// The most white space that is passed over at one place. It bounds how much output is held back.
pub(super) const MAX_GAP: usize = 32;

/// The longest id, or name of an argument that the tool does not list.
const MAX_SLOT: usize = 128;

/// How much white space before a pattern belongs to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// Any, as a pattern is expected here.
    BetweenParts,
    /// Only what the template puts there. The rest is text.
    InText,
}

pub(super) enum Outcome<T> {
    /// More output is needed to tell.
    Wait,
    /// The longest match.
    Found(T, Match),
    /// The output ended inside a pattern, and perhaps past its lead.
    CutOff {
        label: T,
        is_past_lead: bool,
    },
    Nothing,
}

#[derive(Clone, Default)]
pub(super) struct Match {
    /// Without the white space that the pattern ends with.
    pub(super) len: usize,
    /// That white space.
    pub(super) padding: Pattern,
    /// An index into the matcher's names.
    pub(super) name: Option<usize>,
    pub(super) id: Option<String>,
    pub(super) key: Option<String>,
}

pub(super) struct Matcher<'a> {
    pub(super) input: &'a [Unit],
    /// Whether no more input will come.
    pub(super) is_last: bool,
    /// The tools.
    pub(super) names: &'a [String],
    /// The arguments that are known. Others match too, if their names are plain.
    pub(super) keys: &'a [String],
}

/// All the ways in which one pattern fits.
#[derive(Default)]
struct Fits {
    longest: Option<Match>,
    /// How many of the pattern's units had matched, at most, when the input ran out.
    unfinished: Option<usize>,
}

impl Matcher<'_> {
    /// Where the output ends inside several patterns, the first that is past its lead counts.
    pub(super) fn choose<T: Copy, P: AsRef<[Unit]>>(
        &self,
        place: Place,
        candidates: impl IntoIterator<Item = (T, P)>,
    ) -> Outcome<T> {
        let (mut longest, mut cut_off) = (None::<(T, Match)>, None::<(T, bool)>);
        for (label, pattern) in candidates {
            let pattern = pattern.as_ref();
            let fits = self.fits(place, pattern);
            if let Some(matched) = fits.unfinished {
                let is_past_lead = matched > 0 && matched >= pattern.lead().len();
                if cut_off.is_none_or(|(_, known)| is_past_lead && !known) {
                    cut_off = Some((label, is_past_lead));
                }
            }
            if let Some(found) = fits.longest
                && longest.as_ref().is_none_or(|(_, known)| found.len > known.len)
            {
                longest = Some((label, Match { padding: pattern.trailing_blanks().to_vec(), ..found }));
            }
        }
        match (longest, cut_off) {
            (_, Some(_)) if !self.is_last => Outcome::Wait,
            (Some((label, found)), _) => Outcome::Found(label, found),
            (None, Some((label, is_past_lead))) => Outcome::CutOff { label, is_past_lead },
            (None, None) => Outcome::Nothing,
        }
    }

    fn fits(&self, place: Place, pattern: &[Unit]) -> Fits {
        let mut fits = Fits::default();
        let (gap, padding) = (self.input.leading_blanks(), pattern.leading_blanks());
        let may_skip = match place {
            Place::BetweenParts => gap.len() <= MAX_GAP,
            Place::InText if padding.contains(&Unit::Space) => gap.len() <= MAX_GAP,
            Place::InText if gap.len() == self.input.len() => padding.around(gap).is_some(),
            Place::InText => padding.ends_with(gap),
        };
        match (pattern.trim(), self.input.get(gap.len())) {
            ([], _) => fits.longest = Some(Match::default()),
            // Most text is turned away here, before the lead is worked out.
            ([first @ (Unit::Char(_) | Unit::Token(_)), ..], Some(unit)) if first != unit => {}
            (units, _) if may_skip => {
                let start = Match { len: gap.len(), ..Match::default() };
                self.walk(units, units.lead().len(), 0, start, &mut fits);
            }
            _ => {}
        }
        fits
    }

    /// Matches `pattern[at..]`. Past the first `exact` units, white space may differ anywhere but inside a word.
    fn walk(&self, pattern: &[Unit], exact: usize, mut at: usize, mut found: Match, fits: &mut Fits) {
        while let Some(&unit) = pattern.get(at) {
            if at >= exact && unit.is_blank() {
                at += 1;
                continue;
            }
            if at >= exact && !(at > 0 && unit.is_in_word() && pattern[at - 1].is_in_word()) {
                found.len += self.input[found.len..].leading_blanks().len().min(MAX_GAP);
            }
            let rest = &self.input[found.len..];
            if rest.is_empty() {
                fits.unfinished = fits.unfinished.max(Some(at));
                return;
            }
            if let Unit::Char(_) | Unit::Token(_) = unit {
                if rest[0] != unit {
                    return;
                }
                (at, found.len) = (at + 1, found.len + 1);
                continue;
            }
            for filled in self.fill(unit, &found, || fits.unfinished = fits.unfinished.max(Some(at))) {
                self.walk(pattern, exact, at + 1, filled, fits);
            }
            return;
        }
        if fits.longest.as_ref().is_none_or(|known| found.len > known.len) {
            fits.longest = Some(found);
        }
    }

    /// The ways to go on from `found` through `slot`. `run_out` is called if more input could give another.
    fn fill(&self, slot: Unit, found: &Match, mut run_out: impl FnMut()) -> Vec<Match> {
        let rest = &self.input[found.len..];
        let known = match slot {
            Unit::Name => self.names,
            Unit::Key => self.keys,
            _ => &[],
        };
        let mut filled = Vec::new();
        for (index, word) in known.iter().enumerate() {
            let same = word.chars().zip(rest).take_while(|&(letter, &unit)| unit == Unit::Char(letter)).count();
            let len = found.len + same;
            match slot {
                _ if word.chars().nth(same).is_some() => _ = (same == rest.len()).then(&mut run_out),
                Unit::Key => filled.push(Match { len, key: Some(word.clone()), ..found.clone() }),
                _ if found.name.is_some_and(|name| name != index) => {}
                _ => filled.push(Match { len, name: Some(index), ..found.clone() }),
            }
        }
        let belongs = |letter: char| match slot {
            Unit::Index => letter.is_ascii_digit(),
            Unit::Id => letter.is_ascii_alphanumeric() || "_-.:".contains(letter),
            Unit::Key => letter.is_alphanumeric() || "_-.$@".contains(letter),
            _ => false,
        };
        let run = rest.iter().take(MAX_SLOT).take_while(|unit| unit.char().is_some_and(belongs)).count();
        let (len, word) = (found.len + run, Some(rest[..run].text()));
        match slot {
            _ if run == rest.len() => run_out(),
            _ if run == 0 => {}
            Unit::Id => filled.push(Match { len, id: word, ..found.clone() }),
            Unit::Key => filled.push(Match { len, key: word, ..found.clone() }),
            _ => filled.push(Match { len, ..found.clone() }),
        }
        filled
    }
}
