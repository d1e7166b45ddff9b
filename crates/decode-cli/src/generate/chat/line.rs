//! What a line that the user types asks for.

pub(super) const COMMANDS: &str = "/clear forgets the turns, /save FILE writes them as JSON, and /exit ends the chat";

#[derive(Debug, PartialEq)]
pub(super) enum Line<'a> {
    Blank,
    Turn(&'a str),
    Clear,
    Save(&'a str),
    Exit,
    /// It looks like a command, and is none.
    Mistyped,
}

impl<'a> Line<'a> {
    /// Other text that starts with a slash is a turn, as a path may, and so are lines that were pasted together.
    pub(super) fn parse(text: &'a str) -> Self {
        let line = text.trim_end();
        let is_lone_word = |word: &str| word.chars().all(|c| c.is_ascii_alphabetic());
        match line.split_once(char::is_whitespace).unwrap_or((line, "")) {
            ("", "") => Self::Blank,
            _ if line.contains('\n') => Self::Turn(text),
            ("/clear", "") => Self::Clear,
            ("/exit", "") => Self::Exit,
            ("/save", file) if !file.is_empty() => Self::Save(file.trim_start()),
            ("/clear" | "/exit", _) => Self::Mistyped,
            (word, "") if word.strip_prefix('/').is_some_and(is_lone_word) => Self::Mistyped,
            _ => Self::Turn(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_is_kept_from_the_model() {
        for text in ["/etc/hosts", "/tmp is full", "/no_think", " /exit", "/save me\nplease", "a /clear"] {
            assert_eq!(Line::parse(text), Line::Turn(text));
        }
        for text in ["/quit", "/help", "/save", "/save ", "/clear all"] {
            assert_eq!(Line::parse(text), Line::Mistyped, "{text}");
        }
        assert_eq!(Line::parse("/save  my chat.json "), Line::Save("my chat.json"));
        assert_eq!([Line::parse("/exit "), Line::parse(" \t")], [Line::Exit, Line::Blank]);
    }
}
