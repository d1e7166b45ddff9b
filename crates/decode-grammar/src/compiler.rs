use std::sync::Arc;
use std::{fmt, thread};

use decode_core::{TokenId, Vocabulary};
use llguidance::api::{GrammarInit, ParserLimits};
use llguidance::toktrie::{InferenceCapabilities, TokEnv};
use llguidance::{Logger, ParserFactory, TokenParser};

use crate::error::guarded;
use crate::schema::{self, Unenforceable};
use crate::tokens::Tokens;
use crate::{Error, Grammar, NamedSchema, Result, dead_ends, lark, regex};

/// The longest schema, regular expression or Lark grammar, in bytes.
pub const MAX_SOURCE_BYTES: usize = 256 << 10;

/// llguidance numbers its symbols in 16 bits, and adds a few of its own.
pub(crate) const MAX_SYMBOLS: usize = 65_000;

/// llguidance recurses once per property, reference and rule, so the stack it needs grows with the source. This is
/// address space: only the part that is used takes memory.
const STACK_BASE: usize = 16 << 20;
const STACK_PER_BYTE: usize = if cfg!(debug_assertions) { 4096 } else { 1024 };

/// llguidance adds a count to this, so it leaves room.
const UNLIMITED: usize = usize::MAX / 2;

/// About a second's work. llguidance's own limit, a hundredth of it, stops a pattern with a length in mid-answer.
const LEXER_FUEL_PER_TOKEN: u64 = 20_000_000;

/// A string with a `maxLength` makes about a dozen states for each character, of about 500 bytes each.
const MAX_LEXER_STATES: usize = 2_000_000;

/// Compiles grammars for one vocabulary.
///
/// Building one reads the whole vocabulary into a trie, so keep it for all requests. Clones share the trie. Any
/// number of threads may compile at once, and none waits for another.
#[derive(Clone)]
pub struct Compiler {
    tokens: Arc<Tokens>,
    factory: Arc<ParserFactory>,
}

impl Compiler {
    /// Builds the token trie.
    pub fn new(vocabulary: Arc<dyn Vocabulary>) -> Result<Self> {
        if vocabulary.vocab_size() == 0 {
            return Err(Error::Vocabulary { cause: "it has no tokens".into() });
        }
        let compiler = guarded(|| {
            let tokens = Arc::new(Tokens::new(vocabulary));
            ParserFactory::new_simple(&(tokens.clone() as TokEnv))
                .map(|factory| Self { tokens, factory: Arc::new(factory) })
        });
        compiler.map_err(|cause| Error::Vocabulary { cause })
    }

    /// JSON that is valid under `schema`, which is given as JSON text.
    pub fn json_schema(&self, schema: &str) -> Result<Grammar> {
        self.schema(schema, Unenforceable::Refuse).map(|(grammar, _)| grammar)
    }

    /// As [`json_schema`](Self::json_schema), but a keyword that cannot be enforced is dropped. Also returns the name
    /// of each such keyword, once.
    pub fn lenient_json_schema(&self, schema: &str) -> Result<(Grammar, Vec<String>)> {
        self.schema(schema, Unenforceable::Ignore)
    }

    /// The tokens that a regular expression of just `text` forces. Nothing is compiled.
    pub fn literal_tokens(&self, text: &str) -> Result<Vec<TokenId>> {
        let kind = "text";
        if text.len() > MAX_SOURCE_BYTES {
            return Err(Error::TooLarge { kind, bytes: text.len() });
        }
        let tokens = self.tokens.spell(text.as_bytes());
        tokens.ok_or_else(|| Error::Invalid { kind, cause: "the vocabulary's tokens cannot spell it".into() })
    }

    /// Text that `pattern` matches as a whole. The syntax is that of the `regex` crate.
    pub fn regex(&self, pattern: &str) -> Result<Grammar> {
        let kind = "regular expression";
        let compile = || {
            let parser = self.parser(regex::grammar(pattern)?, limits())?;
            dead_ends::check(parser.parser.grammar(), &limits())?;
            Grammar::start(parser, self.tokens.clone())
        };
        on_large_stack(kind, pattern.len(), || compile().map_err(|cause| Error::Invalid { kind, cause }))
    }

    /// Text that the rule `start` of `grammar` derives, in llguidance's dialect of Lark.
    pub fn lark(&self, grammar: &str) -> Result<Grammar> {
        self.lark_with_schemas(grammar, &[]).map(|(grammar, _)| grammar)
    }

    /// As [`lark`](Self::lark), where `@name` in a rule stands for one of `schemas`. Also returns, for each of those,
    /// the keywords that lenience dropped. A schema that the grammar does not use is not read.
    pub fn lark_with_schemas(&self, grammar: &str, schemas: &[NamedSchema<'_>]) -> Result<(Grammar, Vec<Vec<String>>)> {
        let longest = schemas.iter().map(|schema| schema.source.len()).max().unwrap_or(0);
        let kind = if longest > grammar.len() { schema::KIND } else { lark::KIND };
        on_large_stack(kind, longest.max(grammar.len()), || {
            let translated = lark::translate(grammar, schemas, self.tokens.clone(), limits())?;
            Ok((self.start(lark::KIND, translated.grammar, translated.limits)?, translated.ignored))
        })
    }

    fn schema(&self, source: &str, unenforceable: Unenforceable) -> Result<(Grammar, Vec<String>)> {
        on_large_stack(schema::KIND, source.len(), || {
            let (rules, ignored) = schema::grammar(source, unenforceable, &limits())?;
            Ok((self.start(schema::KIND, rules, limits())?, ignored))
        })
    }

    fn start(&self, kind: &'static str, rules: GrammarInit, limits: ParserLimits) -> Result<Grammar> {
        let grammar = self.parser(rules, limits).and_then(|parser| Grammar::start(parser, self.tokens.clone()));
        grammar.map_err(|cause| Error::Invalid { kind, cause })
    }

    fn parser(&self, grammar: GrammarInit, limits: ParserLimits) -> Result<TokenParser, String> {
        let (silent, abilities) = (Logger::new(0, 0), InferenceCapabilities::default());
        let mut parser = guarded(|| self.factory.create_parser_from_init_ext(grammar, silent, abilities, limits))?;
        // A warning says that part of the grammar will not be enforced.
        parser.grammar_warnings().into_iter().next().map_or(Ok(parser), Err)
    }
}

/// A schema's rules and a regular expression give the parser no more work than their size, so that needs no limit.
fn limits() -> ParserLimits {
    ParserLimits {
        max_items_in_row: UNLIMITED,
        step_max_items: UNLIMITED,
        step_lexer_fuel: LEXER_FUEL_PER_TOKEN,
        max_lexer_states: MAX_LEXER_STATES,
        verbose_errors: false,
        ..ParserLimits::default()
    }
}

fn on_large_stack<T: Send>(kind: &'static str, bytes: usize, compile: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if bytes > MAX_SOURCE_BYTES {
        return Err(Error::TooLarge { kind, bytes });
    }
    thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size(STACK_BASE + STACK_PER_BYTE * bytes)
            .spawn_scoped(scope, compile)
            .map_err(|error| Error::Invalid { kind, cause: format!("no thread could be started for it: {error}") })?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("vocab_size", &self.tokens.vocab_size()).finish_non_exhaustive()
    }
}
