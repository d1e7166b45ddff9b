//! The text that a grammar leaves no choice about.

use llguidance::TokenParser;
use llguidance::derivre::NextByte;
use llguidance::earley::Parser;
use llguidance::toktrie::Recognizer;

use crate::tokens::{LOOKAHEAD, MARKER};

/// How far forced text is followed.
#[derive(Clone, Copy)]
pub(crate) enum Forcing {
    /// To its end, by llguidance, which keeps the result. For grammars in which it is known to have an end.
    Whole,
    /// Only as far as the next token needs, on a copy. In Lark's `start: /a+/ "a"`, the first terminal takes every
    /// "a", so the forced text never ends and llguidance would never return.
    Bounded,
}

impl Forcing {
    /// It stops at a special token.
    pub(crate) fn text(self, parser: &mut TokenParser) -> Vec<u8> {
        match self {
            Self::Whole => parser.force_bytes(),
            Self::Bounded => start_of_text(&mut parser.parser),
        }
    }
}

fn start_of_text(parser: &mut Parser) -> Vec<u8> {
    let mut text = Vec::new();
    if only_byte(parser).is_none() {
        return text;
    }
    let mut ahead = parser.clone();
    while text.len() < LOOKAHEAD
        && let Some(byte) = only_byte(&mut ahead)
        && ahead.apply_token(&[byte], 0).is_ok()
    {
        text.push(byte);
    }
    text
}

fn only_byte(parser: &mut Parser) -> Option<u8> {
    if parser.is_accepting() {
        return None;
    }
    let only = parser.with_recognizer(|recognizer| {
        let state = recognizer.lexer_state();
        if let NextByte::ForcedByte(byte) = recognizer.lexer_mut().next_byte(state) {
            return Some(byte);
        }
        recognizer.trie_started("only_byte");
        let mut allowed = Vec::new();
        for byte in 0..=u8::MAX {
            if allowed.len() < 2 && recognizer.try_push_byte(byte) {
                recognizer.pop_bytes(1);
                allowed.push(byte);
            }
        }
        recognizer.trie_finished();
        (allowed.len() == 1).then(|| allowed[0])
    });
    only.filter(|&byte| byte != MARKER)
}
