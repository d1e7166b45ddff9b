//! The sets of characters in a pattern: `.`, escapes and brackets.

use std::ops::RangeInclusive;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::syntax::{Flags, Reader};
use crate::error::shorten;

const DIGITS: [(char, char); 1] = [('0', '9')];
const WORD: [(char, char); 4] = [('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')];
const LINE_ENDS: [(char, char); 3] = [('\n', '\n'), ('\r', '\r'), ('\u{2028}', '\u{2029}')];
const SPACES: [(char, char); 10] = [
    ('\t', '\r'),
    (' ', ' '),
    ('\u{a0}', '\u{a0}'),
    ('\u{1680}', '\u{1680}'),
    ('\u{2000}', '\u{200a}'),
    ('\u{2028}', '\u{2029}'),
    ('\u{202f}', '\u{202f}'),
    ('\u{205f}', '\u{205f}'),
    ('\u{3000}', '\u{3000}'),
    ('\u{feff}', '\u{feff}'),
];

const HIGH_SURROGATES: RangeInclusive<u32> = 0xD800..=0xDBFF;
const LOW_SURROGATES: RangeInclusive<u32> = 0xDC00..=0xDFFF;

pub(super) enum Member {
    /// A code point. It may be a surrogate, which no string that we write has.
    Code(u32),
    Set(ClassUnicode),
}

impl Member {
    pub(super) fn class(self, flags: Flags) -> ClassUnicode {
        let mut class = match self {
            Self::Code(code) => between(code, code),
            Self::Set(class) => class,
        };
        if flags.ignores_case {
            class.case_fold_simple();
        }
        class
    }
}

pub(super) fn dot(matches_all: bool) -> ClassUnicode {
    negated_if(true, set(if matches_all { &[] } else { &LINE_ENDS }))
}

fn set(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|&(first, last)| ClassUnicodeRange::new(first, last)))
}

fn between(first: u32, last: u32) -> ClassUnicode {
    let (first, last) = (char::from_u32(first).unwrap_or('\u{e000}'), char::from_u32(last).unwrap_or('\u{d7ff}'));
    ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last)))
}

fn negated_if(is_negated: bool, class: ClassUnicode) -> ClassUnicode {
    if !is_negated {
        return class;
    }
    let mut others = set(&[('\0', char::MAX)]);
    others.difference(&class);
    others
}

fn hexadecimal(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

impl Reader<'_> {
    /// What follows a `[`.
    pub(super) fn bracketed(&mut self) -> Result<ClassUnicode, String> {
        let (is_negated, mut ranges) = (self.eat("^"), Vec::new());
        let mut add = |member: Member| ranges.extend_from_slice(member.class(Flags::default()).ranges());
        while !self.eat("]") {
            let first = self.member()?;
            if self.rest.starts_with("-]") || !self.eat("-") {
                add(first);
                continue;
            }
            match (first, self.member()?) {
                (Member::Code(first), Member::Code(last)) if first <= last => add(Member::Set(between(first, last))),
                (Member::Code(_), Member::Code(_)) => return Err("it has a range that is out of order".into()),
                (first, last) => [first, Member::Code('-'.into()), last].into_iter().for_each(&mut add),
            }
        }
        Ok(negated_if(is_negated, Member::Set(ClassUnicode::new(ranges)).class(self.flags)))
    }

    fn member(&mut self) -> Result<Member, String> {
        let after_name = self.rest.strip_prefix("[:").map(|name| name.trim_start_matches(char::is_alphabetic));
        if after_name.is_some_and(|rest| rest.starts_with(":]]")) {
            return Err("it has a class such as `[[:alpha:]]`, which ECMA-262 lacks; list the characters".into());
        }
        match self.next().ok_or("it has an unclosed `[`")? {
            '\\' if self.eat("b") => Ok(Member::Code(0x08)),
            '\\' => self.escape(),
            char => Ok(Member::Code(char.into())),
        }
    }

    /// What follows a backslash.
    pub(super) fn escape(&mut self) -> Result<Member, String> {
        let letter = self.next().ok_or("it ends in a lone backslash")?;
        let class = match letter {
            'd' | 'D' => set(&DIGITS),
            's' | 'S' => set(&SPACES),
            'w' | 'W' => Member::Set(set(&WORD)).class(self.flags),
            'p' | 'P' => self.property()?,
            'b' | 'B' => return Err("it has a word boundary".into()),
            '1'..='9' | 'k' => return Err("it has a backreference".into()),
            _ => {
                let unknown = || format!(r"it has a `\{letter}` that is malformed, or is no escape in ECMA-262");
                return self.code(letter).map(Member::Code).ok_or_else(unknown);
            }
        };
        Ok(Member::Set(negated_if(letter.is_ascii_uppercase(), class)))
    }

    fn code(&mut self, letter: char) -> Option<u32> {
        match letter {
            't' => Some(0x09),
            'n' => Some(0x0A),
            'v' => Some(0x0B),
            'f' => Some(0x0C),
            'r' => Some(0x0D),
            '0' => (!self.rest.starts_with(|char: char| char.is_ascii_digit())).then_some(0),
            'c' => self.next().filter(char::is_ascii_alphabetic).map(|letter| u32::from(letter) % 32),
            'x' => self.digits(2),
            'u' if self.eat("{") => hexadecimal(self.until('}')?).filter(|&code| code <= char::MAX.into()),
            'u' => self.utf16(),
            _ => (!letter.is_ascii_alphanumeric()).then_some(letter.into()),
        }
    }

    fn digits(&mut self, count: usize) -> Option<u32> {
        let (digits, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        hexadecimal(digits)
    }

    /// Four digits, and a second escape if the two are a surrogate pair.
    fn utf16(&mut self) -> Option<u32> {
        let (unit, after) = (self.digits(4)?, self.rest);
        if HIGH_SURROGATES.contains(&unit)
            && self.eat(r"\u")
            && let Some(low) = self.digits(4).filter(|low| LOW_SURROGATES.contains(low))
        {
            return Some(0x1_0000 + ((unit - HIGH_SURROGATES.start()) << 10) + (low - LOW_SURROGATES.start()));
        }
        self.rest = after;
        Some(unit)
    }

    fn property(&mut self) -> Result<ClassUnicode, String> {
        let name = self.eat("{").then(|| self.until('}')).flatten().ok_or(r"it has a `\p` without a name in braces")?;
        match regex_syntax::parse(&format!(r"\p{{{name}}}")).map(|hir| hir.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => Ok(class),
            Ok(HirKind::Literal(only)) => {
                let only = String::from_utf8_lossy(&only.0);
                Ok(ClassUnicode::new(only.chars().map(|char| ClassUnicodeRange::new(char, char))))
            }
            _ => Err(format!("it has the unknown Unicode property `{}`", shorten(name))),
        }
    }
}
