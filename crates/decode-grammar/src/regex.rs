//! Regular expressions: the limits on them, and the grammar of one.

use llguidance::api::GrammarInit;
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{Grammar, SymbolProps};

use crate::MAX_SOURCE_BYTES;
use crate::error::guarded;

/// Each of these escapes stands for hundreds of ranges, which take kilobytes to parse.
const MAX_UNICODE_CLASSES: usize = 2000;

/// In the syntax of the `regex` crate, `\w` is not just ASCII.
pub(crate) const CLASS_LETTERS: &str = "pPwW";

/// Refuses a source whose regular expressions would take too much memory to parse. `letters` are the escapes
/// that stand for Unicode classes.
pub(crate) fn check_classes(source: &str, letters: &str) -> Result<(), String> {
    let (mut bytes, mut count) = (source.bytes(), 0);
    while bytes.any(|byte| byte == b'\\') {
        count += usize::from(bytes.next().is_some_and(|letter| letters.as_bytes().contains(&letter)));
    }
    match count {
        ..=MAX_UNICODE_CLASSES => Ok(()),
        count => {
            Err(format!(r"it has {count} Unicode classes, such as \p{{L}}, and the limit is {MAX_UNICODE_CLASSES}"))
        }
    }
}

pub(crate) fn too_long() -> String {
    format!("a part of it cannot be met in {MAX_SOURCE_BYTES} bytes")
}

pub(crate) fn check(source: &str) -> Result<(), String> {
    if (source.len() - source.trim_end_matches('\\').len()) % 2 == 1 {
        return Err("it ends in a lone backslash".into());
    }
    check_classes(source, CLASS_LETTERS)?;
    let hir = guarded(|| regex_syntax::parse(source).map_err(Box::new))?;
    let mut parts = vec![&hir];
    while let Some(part) = parts.pop() {
        // Repetitions multiply, and the lexer needs a state for each byte.
        if part.properties().minimum_len().is_some_and(|bytes| bytes > MAX_SOURCE_BYTES) {
            return Err(too_long());
        }
        parts.extend(part.kind().subs());
    }
    Ok(())
}

/// llguidance's own way goes through Lark, and escapes the newlines that end the comments of `(?x)`.
pub(crate) fn grammar(source: &str) -> Result<GrammarInit, String> {
    check(source)?;
    guarded(|| {
        let mut lexer = LexerSpec::new()?;
        lexer.setup_lexeme_class(RegexAst::NoMatch)?;
        let lexeme = lexer.add_greedy_lexeme("it".into(), RegexAst::Regex(source.into()), false, None, usize::MAX)?;
        let mut grammar = Grammar::new(None);
        let start = grammar.fresh_symbol_ext("start", SymbolProps { is_start: true, ..SymbolProps::default() });
        let text = grammar.fresh_symbol_ext("text", SymbolProps::default());
        grammar.make_terminal(text, lexeme, &lexer)?;
        grammar.add_rule(start, vec![text]).map(|()| GrammarInit::Internal(grammar, lexer))
    })
}
