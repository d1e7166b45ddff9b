//! Compiles grammars, and keeps the last few, since requests tend to repeat them.

use std::sync::{Arc, Mutex, OnceLock};

use decode_core::{Constraint, TokenId, Vocabulary};
use decode_grammar::{Compiler, Grammar, GrammarAfter};

use crate::Result;
use crate::error::Blame;
use crate::handle::lock;
use crate::plan::{GrammarPlan, GrammarSource};

/// Enough for the tools of one app. A large grammar takes a few megabytes.
const KEPT_GRAMMARS: usize = 8;

pub(super) struct Grammars {
    vocabulary: Arc<dyn Vocabulary>,
    /// Made when the first grammar comes, as that takes a while.
    compiler: OnceLock<decode_core::Result<Compiler>>,
    /// The most recently used is last.
    compiled: Mutex<Vec<Arc<Compiled>>>,
}

struct Compiled {
    source: GrammarSource,
    grammar: Grammar,
    ignored_keywords: Option<Vec<String>>,
}

/// One request's copy of a grammar.
#[derive(Clone)]
pub(super) struct RequestGrammar {
    start: Start,
    pub(super) ignored_keywords: Option<Vec<String>>,
}

#[derive(Clone)]
enum Start {
    AtOnce(Grammar),
    AfterMarker(GrammarAfter),
}

impl Grammars {
    pub(super) fn new(vocabulary: Arc<dyn Vocabulary>) -> Self {
        Self { vocabulary, compiler: OnceLock::new(), compiled: Mutex::default() }
    }

    pub(super) fn get(&self, plan: &GrammarPlan, prompt: &[TokenId], end_tokens: &[TokenId]) -> Result<RequestGrammar> {
        // The lock is not held while compiling, so that a slow grammar holds up no other request.
        let kept = lock(&self.compiled).iter().find(|compiled| compiled.source == plan.source).cloned();
        let compiled = match kept {
            Some(compiled) => compiled,
            None => Arc::new(self.compile(&plan.source)?),
        };
        self.keep(compiled.clone());
        let grammar = compiled.grammar.detached();
        let is_to_come =
            |marker: &&String| !(plan.continues_turn && self.last_turn(prompt, end_tokens).contains(*marker));
        let start = match plan.after.as_ref().filter(is_to_come) {
            Some(marker) => Start::AfterMarker(grammar.after(marker).prompted(prompt)),
            None => Start::AtOnce(grammar),
        };
        Ok(RequestGrammar { start, ignored_keywords: compiled.ignored_keywords.clone() })
    }

    /// The text after the prompt's last end token.
    fn last_turn(&self, prompt: &[TokenId], end_tokens: &[TokenId]) -> String {
        let turn = prompt.rsplit(|token| end_tokens.contains(token)).next().unwrap_or_default();
        let bytes: Vec<_> = turn.iter().flat_map(|&token| self.vocabulary.bytes(token)).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub(super) fn compiler(&self) -> Result<&Compiler> {
        let compiler = self.compiler.get_or_init(|| Ok(Compiler::new(self.vocabulary.clone())?));
        compiler.as_ref().map_err(|error| error.clone().into())
    }

    fn keep(&self, used: Arc<Compiled>) {
        let mut compiled = lock(&self.compiled);
        compiled.retain(|other| other.source != used.source);
        if compiled.len() == KEPT_GRAMMARS {
            compiled.remove(0);
        }
        compiled.push(used);
    }

    fn compile(&self, source: &GrammarSource) -> Result<Compiled> {
        let (compiler, key) = (self.compiler()?, source.key());
        let (grammar, ignored_keywords) = match source {
            GrammarSource::Schema(schema) => (compiler.json_schema(schema).blame(key)?, None),
            GrammarSource::LenientSchema(schema) => {
                let (grammar, ignored) = compiler.lenient_json_schema(schema).blame(key)?;
                (grammar, Some(ignored))
            }
            GrammarSource::Regex(pattern) => (compiler.regex(pattern).blame(key)?, None),
            GrammarSource::Lark(grammar) => (compiler.lark(grammar).blame(key)?, None),
            GrammarSource::Reply(grammar) => super::replies::compile(compiler, grammar)?,
        };
        Ok(Compiled { source: source.clone(), grammar, ignored_keywords })
    }
}

impl RequestGrammar {
    /// The grammar at its start, for one sequence or one search.
    pub(super) fn constraint(&self) -> Box<dyn Constraint> {
        match &self.start {
            Start::AtOnce(grammar) => Box::new(grammar.clone()),
            Start::AfterMarker(grammar) => Box::new(grammar.clone()),
        }
    }
}
