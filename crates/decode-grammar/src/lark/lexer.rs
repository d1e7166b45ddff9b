//! Splits Lark text as llguidance does, as far as rewriting it needs. Malformed text is left for llguidance to report.

use serde::de::IgnoredAny;
use serde_json::Deserializer;

/// The directives that JSON follows.
const JSON_DIRECTIVES: [&str; 3] = ["%json", "%regex", "%llguidance"];

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    /// The white space and comments before it.
    pub(super) gap: &'a str,
    /// A word, with any `%` or `@` before it; a string, a regular expression or a special token; or one character.
    pub(super) text: &'a str,
    /// What follows a directive that takes JSON.
    pub(super) json: &'a str,
    pub(super) line: usize,
}

pub(super) fn tokens(mut source: &str) -> Result<Vec<Token<'_>>, String> {
    let (mut tokens, mut line) = (Vec::new(), 1);
    let line_breaks = |text: &str| text.matches('\n').count();
    loop {
        let (gap, rest) = source.split_at(gap_length(source));
        line += line_breaks(gap);
        let Some(first) = rest.chars().next() else { return Ok(tokens) };
        let (text, rest) = rest.split_at(token_length(first, &rest[first.len_utf8()..]));
        let mut values = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        if JSON_DIRECTIVES.contains(&text) {
            let unreadable = |why: String| format!("what follows {text} on line {line} cannot be read as JSON: {why}");
            let value = values.next().ok_or_else(|| unreadable("there is nothing".into()))?;
            value.map_err(|error| unreadable(error.to_string()))?;
        }
        let (json, rest) = rest.split_at(values.byte_offset());
        tokens.push(Token { gap, text, json, line });
        line += line_breaks(text) + line_breaks(json);
        source = rest;
    }
}

fn gap_length(source: &str) -> usize {
    let mut rest = source;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n']);
        if !rest.starts_with('#') && !rest.starts_with("//") {
            return source.len() - rest.len();
        }
        rest = rest.trim_start_matches(|char| char != '\n');
    }
}

fn token_length(first: char, rest: &str) -> usize {
    let more = match first {
        '"' | '/' => length_through(first, rest),
        '<' => rest.find('>').map_or(rest.len(), |end| end + 1),
        _ if first == '%' || first == '@' || is_word_character(first) => {
            rest.find(|char| !is_word_character(char)).unwrap_or(rest.len())
        }
        _ => 0,
    };
    first.len_utf8() + more
}

fn is_word_character(char: char) -> bool {
    char.is_ascii_alphanumeric() || char == '_' || char == '-'
}

/// The length of `text` up to and with the first `closer` that no backslash escapes.
fn length_through(closer: char, text: &str) -> usize {
    let mut is_escaped = false;
    let end = text.find(|char| {
        let closes = char == closer && !is_escaped;
        is_escaped = char == '\\' && !is_escaped;
        closes
    });
    end.map_or(text.len(), |end| end + 1)
}
