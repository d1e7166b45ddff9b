use std::sync::Arc;
use std::{fmt, thread};

use decode_core::{TokenId, Vocabulary};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::TokEnv;
use llguidance::{ParserFactory, TokenParser};

use crate::error::guarded;
use crate::tokens::Tokens;
use crate::{Error, Grammar, Result, schema};

/// The longest schema, regular expression or Lark grammar, in bytes.
pub const MAX_SOURCE_BYTES: usize = 256 << 10;

/// llguidance recurses once per property, reference and rule, so the stack it needs grows with the source. This is
/// address space: only the part that is used takes memory.
const STACK_BASE: usize = 16 << 20;
const STACK_PER_BYTE: usize = if cfg!(debug_assertions) { 4096 } else { 1024 };

/// Compiles grammars for one vocabulary.
///
/// Building one reads the whole vocabulary into a trie, so keep it for all requests. Clones share the trie.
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
            ParserFactory::new_simple(&(tokens.clone() as TokEnv)).map(|mut factory| {
                factory.quiet().limits_mut().verbose_errors = false;
                Self { tokens, factory: Arc::new(factory) }
            })
        });
        compiler.map_err(|cause| Error::Vocabulary { cause })
    }

    /// JSON that is valid under `schema`, which is given as JSON text.
    pub fn json_schema(&self, schema: &str) -> Result<Grammar> {
        self.compile(schema::KIND, schema, || schema::prepare(schema, None).map(TopLevelGrammar::from_json_schema))
    }

    /// As [`json_schema`](Self::json_schema), but a keyword that cannot be enforced is dropped. Also returns the name
    /// of each such keyword, once.
    pub fn lenient_json_schema(&self, schema: &str) -> Result<(Grammar, Vec<String>)> {
        let mut ignored = Vec::new();
        let read = || schema::prepare(schema, Some(&mut ignored)).map(TopLevelGrammar::from_json_schema);
        Ok((self.compile(schema::KIND, schema, read)?, ignored))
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
        self.compile(kind, pattern, || match pattern.len() - pattern.trim_end_matches('\\').len() {
            // llguidance would drop it.
            backslashes if backslashes % 2 == 1 => {
                Err(Error::Invalid { kind, cause: "it ends in a lone backslash".into() })
            }
            _ => Ok(TopLevelGrammar::from_regex(pattern)),
        })
    }

    /// Text that the rule `start` of `grammar` derives, in llguidance's dialect of Lark.
    pub fn lark(&self, grammar: &str) -> Result<Grammar> {
        self.compile("Lark grammar", grammar, || Ok(TopLevelGrammar::from_lark(grammar.to_owned())))
    }

    fn compile(
        &self,
        kind: &'static str,
        source: &str,
        read: impl FnOnce() -> Result<TopLevelGrammar> + Send,
    ) -> Result<Grammar> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Error::TooLarge { kind, bytes: source.len() });
        }
        let invalid = |cause| Error::Invalid { kind, cause };
        let parser = thread::scope(|scope| {
            let worker = thread::Builder::new()
                .stack_size(STACK_BASE + STACK_PER_BYTE * source.len())
                .spawn_scoped(scope, || self.parser(read()?).map_err(invalid))
                .map_err(|error| invalid(format!("no thread could be started to compile it: {error}")))?;
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        Ok(Grammar::new(parser, self.tokens.clone()))
    }

    fn parser(&self, grammar: TopLevelGrammar) -> Result<TokenParser, String> {
        let mut parser = guarded(|| self.factory.create_parser(grammar))?;
        parser.start_without_prompt();
        // A warning says that part of the grammar will not be enforced.
        parser.grammar_warnings().into_iter().next().map_or(Ok(parser), Err)
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("vocab_size", &self.tokens.vocab_size()).finish_non_exhaustive()
    }
}
