//! The text that a grammar leaves no choice about.

use llguidance::derivre::NextByte;
use llguidance::earley::Parser;
use llguidance::toktrie::Recognizer;

use crate::tokens::{LOOKAHEAD, MARKER};

/// The start of the forced text: up to a choice, a place to end or a special token, or as much as a token needs.
///
/// llguidance's `force_bytes` goes on to the text's end. That may be a billion bytes away, and in Lark's
/// `start: /a+/ "a"`, whose first terminal takes every "a", there is none.
pub(crate) fn forced_text(parser: &mut Parser) -> Vec<u8> {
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
