//! The way from a schema's text to rules in one of llguidance's grammars.

use llguidance::JsonCompileOptions;
use llguidance::api::{GrammarInit, ParserLimits};
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::{LexemeClass, LexerSpec};
use llguidance::earley::{Grammar, SymIdx, SymbolProps};
use serde_json::Value;

use super::node::NodeId;
use super::rules::{Rules, Symbol};
use super::{Schema, Unenforceable, invalid, json, path, read, writer};
use crate::error::guarded;
use crate::{Result, dead_ends};

/// Asks for a schema's strings alone, as plain text that does not contain `until` and is followed by `then`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unquoted<'a> {
    pub(crate) until: &'a str,
    pub(crate) then: &'a str,
}

/// The grammar of `source` alone, and the keywords that were ignored.
pub(crate) fn grammar(
    source: &str,
    unenforceable: Unenforceable,
    limits: &ParserLimits,
) -> Result<(GrammarInit, Vec<String>)> {
    let mut lexer = guarded(LexerSpec::new).map_err(invalid)?;
    let class = guarded(|| lexer.setup_lexeme_class(RegexAst::NoMatch)).map_err(invalid)?;
    let translated = Translator::default().translate(source, unenforceable, None, &mut lexer)?;
    let matchable = dead_ends::lexemes_that_match(&lexer, limits).map_err(invalid)?;
    let mut grammar = Grammar::new(None);
    let start = grammar.fresh_symbol_ext("start", SymbolProps { is_start: true, ..SymbolProps::default() });
    translated.emit(&mut grammar, start, class, &lexer, &matchable)?;
    Ok((GrammarInit::Internal(grammar, lexer), translated.ignored))
}

/// Translates the schemas of one grammar, which share a lexer and the limits on their work and size.
#[derive(Default)]
pub(crate) struct Translator {
    steps: usize,
    nodes: usize,
    symbols: usize,
    escapes: Option<Option<String>>,
}

impl Translator {
    /// Adds the lexemes of `source` to `lexer`.
    pub(crate) fn translate(
        &mut self,
        source: &str,
        unenforceable: Unenforceable,
        unquoted: Option<Unquoted<'_>>,
        lexer: &mut LexerSpec,
    ) -> Result<Translated> {
        let mut root = json::parse(source)?;
        let layout = take_layout(&mut root)?;
        // derivre remembers how it escaped an expression, whatever escapes were allowed then.
        if *self.escapes.get_or_insert_with(|| layout.json_allowed_escapes.clone()) != layout.json_allowed_escapes {
            return Err(invalid(
                "#/x-guidance/json_allowed_escapes differs from that of another schema in the grammar",
            ));
        }
        let mut schema = Schema::new(unenforceable, self.steps);
        read::read(&mut schema, &root, self.nodes)?;
        let (rules, root) = writer::write(&schema, &layout, unquoted, Rules::after(self.symbols), lexer)?;
        self.steps = schema.steps.get();
        self.nodes += schema.nodes.len();
        self.symbols += rules.symbols().len();
        let places = schema.nodes.into_iter().map(|node| node.place).collect();
        Ok(Translated { rules, root, places, ignored: schema.ignored.into_inner() })
    }
}

/// A schema's rules, dead ends and all.
pub(crate) struct Translated {
    rules: Rules,
    root: Symbol,
    places: Vec<Option<(NodeId, String)>>,
    pub(crate) ignored: Vec<String>,
}

impl Translated {
    /// Lets `start` derive the schema's values, through new symbols of `class`. `matchable` is by lexeme.
    pub(crate) fn emit(
        &self,
        grammar: &mut Grammar,
        start: SymIdx,
        class: LexemeClass,
        lexer: &LexerSpec,
        matchable: &[bool],
    ) -> Result<()> {
        let can_end = dead_ends::symbols_that_can_end(self.rules.symbols(), matchable);
        if !can_end[self.root] {
            let node = self.rules.culprit(&can_end, self.root).unwrap_or(Schema::ROOT);
            let path = path(node, |node| self.places[node].as_ref());
            return Err(invalid(format!("Unsatisfiable: no value that we can write meets {path}")));
        }
        guarded(|| self.rules.emit(&can_end, self.root, grammar, start, class, lexer)).map_err(invalid)
    }
}

/// The white space and escapes that `x-guidance` asks for. Without it, the JSON is one line.
fn take_layout(root: &mut Value) -> Result<JsonCompileOptions> {
    match root.as_object_mut().and_then(|keywords| keywords.shift_remove("x-guidance")) {
        Some(options) => serde_json::from_value(options).map_err(|error| invalid(format!("#/x-guidance: {error}"))),
        None => Ok(JsonCompileOptions {
            whitespace_flexible: false,
            item_separator: ", ?".into(),
            key_separator: ": ?".into(),
            ..JsonCompileOptions::default()
        }),
    }
}
