//! Lark grammars. llguidance reads the rules, and the schemas in them are translated as any other schema is.

mod ambiguity;
mod lexer;
mod rewrite;

use llguidance::Logger;
use llguidance::api::{GrammarInit, ParserLimits, TopLevelGrammar};
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{Grammar, SymIdx, SymbolProps};
use llguidance::toktrie::TokEnv;

use self::rewrite::{Hole, Rewritten};
use crate::compiler::MAX_SYMBOLS;
use crate::error::{guarded, shorten};
use crate::schema::{Translator, Unenforceable, Unquoted};
use crate::{Error, Result, dead_ends, regex};

pub(crate) const KIND: &str = "Lark grammar";

/// A row of the parser can have an item for each place in the rules, and one mask tries many rows.
const ROWS_PER_TOKEN: usize = 16;

/// The items that a row may have beyond the grammar's size, where its work grows with the cube of their number.
const AMBIGUOUS_ITEMS: usize = 256;

/// A JSON Schema that a Lark grammar refers to as `@name`. See
/// [`Compiler::lark_with_schemas`](crate::Compiler::lark_with_schemas).
#[derive(Clone, Copy, Debug)]
pub struct NamedSchema<'a> {
    name: &'a str,
    pub(crate) source: &'a str,
    unenforceable: Unenforceable,
    unquoted: Option<Unquoted<'a>>,
}

impl<'a> NamedSchema<'a> {
    /// `name` has ASCII letters, digits, `_` and `-`. `schema` is JSON text.
    pub fn new(name: &'a str, schema: &'a str) -> Self {
        Self { name, source: schema, unenforceable: Unenforceable::Refuse, unquoted: None }
    }

    /// Whether a keyword that cannot be enforced is dropped and listed. By default it is an error.
    #[must_use]
    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { unenforceable: if is_lenient { Unenforceable::Ignore } else { Unenforceable::Refuse }, ..self }
    }

    /// Stands for the schema's strings alone, with no quotes and no escapes, as between XML tags.
    ///
    /// None of them contains `until`, unless that is empty. Each is followed by `then`, as part of the same terminal.
    #[must_use]
    pub fn unquoted(self, until: &'a str, then: &'a str) -> Self {
        Self { unquoted: Some(Unquoted { until, then }), ..self }
    }
}

pub(crate) struct Translated {
    pub(crate) grammar: GrammarInit,
    /// The limits to parse it under.
    pub(crate) limits: ParserLimits,
    /// For each named schema, the keywords that were dropped.
    pub(crate) ignored: Vec<Vec<String>>,
}

pub(crate) fn translate(
    source: &str,
    schemas: &[NamedSchema<'_>],
    tokens: TokEnv,
    limits: ParserLimits,
) -> Result<Translated> {
    let rewritten = rewrite::rewrite(source, schemas).map_err(invalid)?;
    regex::check_classes(&rewritten.text, regex::CLASS_LETTERS).map_err(invalid)?;
    let rules = GrammarInit::Serialized(TopLevelGrammar::from_lark(rewritten.text.clone()));
    let (mut grammar, mut lexer) = guarded(|| rules.to_internal(Some(tokens), limits.clone())).map_err(invalid)?;
    if let Some(lexeme) = lexer.lazy_lexemes().iter().find(|&lexeme| lexer.is_nullable(lexeme)) {
        let lexeme = shorten(&lexer.lexeme_def_to_string(lexeme));
        return Err(invalid(format!("a lazy rule would end before it began, since the empty text matches {lexeme}")));
    }
    let ignored = fill_holes(&mut grammar, &mut lexer, &rewritten, schemas, &limits)?;
    if grammar.num_symbols() > MAX_SYMBOLS && grammar.optimize().num_symbols() > MAX_SYMBOLS {
        return Err(invalid(format!("it has over {MAX_SYMBOLS} symbols, counting each use of a terminal")));
    }
    let grammar = GrammarInit::Internal(grammar, lexer);
    let limits = checked_limits(grammar.clone(), source, limits).map_err(invalid)?;
    Ok(Translated { grammar, limits, ignored })
}

/// Gives each hole the rules of its schema. Returns the keywords that each named schema lost.
fn fill_holes(
    grammar: &mut Grammar,
    lexer: &mut LexerSpec,
    rewritten: &Rewritten<'_>,
    schemas: &[NamedSchema<'_>],
    limits: &ParserLimits,
) -> Result<Vec<Vec<String>>> {
    let blame = |hole: &Hole<'_>, error: Error| match hole.named {
        Some(_) => Error::NamedSchema { name: shorten(hole.schema.name), cause: error.cause() },
        None => invalid(format!("in the %json on line {}, {}", hole.line, error.cause())),
    };
    // `%llguidance` may have switched these off for the grammar's own terminals.
    lexer.regex_builder.unicode(true).utf8(true);
    // The parser skips what `%ignore` names only before the symbols of that class.
    let unskipped = guarded(|| lexer.setup_lexeme_class(RegexAst::NoMatch)).map_err(invalid)?;

    let (mut translator, mut filled) = (Translator::default(), Vec::new());
    let mut ignored = vec![Vec::new(); schemas.len()];
    for symbol in symbols_of(grammar) {
        let props = grammar.sym_props_mut(symbol);
        let Some(hole) = props.capture_name.as_ref().and_then(|name| rewritten.holes.get(name)) else { continue };
        props.capture_name = None;
        // A lexeme of another class would tell the parser that it had left the `%lark` block around the hole.
        lexer.current_class = props.grammar_id;
        let NamedSchema { source, unenforceable, unquoted, .. } = hole.schema;
        let mut translated =
            translator.translate(source, unenforceable, unquoted, lexer).map_err(|error| blame(hole, error))?;
        if let Some(index) = hole.named {
            ignored[index] = std::mem::take(&mut translated.ignored);
        }
        filled.push((symbol, hole, translated));
    }
    let matchable = dead_ends::lexemes_that_match(lexer, limits).map_err(invalid)?;
    for (symbol, hole, translated) in filled {
        translated.emit(grammar, symbol, unskipped, lexer, &matchable).map_err(|error| blame(hole, error))?;
    }
    Ok(ignored)
}

/// llguidance does not list a grammar's symbols, but it numbers those of every grammar from 0.
fn symbols_of(grammar: &Grammar) -> Vec<SymIdx> {
    let mut counter = Grammar::new(None);
    (0..grammar.num_symbols()).map(|_| counter.fresh_symbol_ext("", SymbolProps::default())).collect()
}

/// Refuses a grammar with a dead end. Any other gets limits for its size, as it can be ambiguous without bound.
fn checked_limits(grammar: GrammarInit, source: &str, limits: ParserLimits) -> Result<ParserLimits, String> {
    let compiled = guarded(|| grammar.to_cgrammar(None, &mut Logger::new(0, 0), limits.clone(), Vec::new()))?;
    let symbols = dead_ends::check(&compiled, &limits)?;
    let places: usize = symbols.iter().flat_map(|symbol| symbol.options()).map(|option| option.len() + 1).sum();
    let usual = ParserLimits::default();
    let is_cubic = ambiguity::is_cubic(&symbols, compiled.lexer_spec(), &limits)?;
    Ok(ParserLimits {
        max_items_in_row: places + if is_cubic { AMBIGUOUS_ITEMS } else { usual.max_items_in_row + source.len() },
        step_max_items: usual.step_max_items + ROWS_PER_TOKEN * (places + source.len()),
        ..limits
    })
}

fn invalid(cause: String) -> Error {
    Error::Invalid { kind: KIND, cause }
}
