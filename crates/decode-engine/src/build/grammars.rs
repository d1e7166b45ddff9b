//! Compiles grammars, and keeps the last few, since requests tend to repeat them.

use std::sync::Arc;

use decode_core::{Constraint, Vocabulary};
use decode_grammar::{Compiler, Grammar};

use crate::Result;
use crate::error::Blame;
use crate::plan::{GrammarPlan, GrammarSource};

/// Enough for the tools of one app. A large grammar takes a few megabytes.
const KEPT_GRAMMARS: usize = 8;

pub(super) struct Grammars {
    vocabulary: Arc<dyn Vocabulary>,
    /// Made when the first grammar comes, as that takes a while.
    compiler: Option<Compiler>,
    /// The most recently used is last.
    compiled: Vec<Compiled>,
}

struct Compiled {
    source: GrammarSource,
    grammar: Grammar,
    ignored_keywords: Option<Vec<String>>,
}

/// One request's copy of a grammar.
pub(super) struct RequestGrammar {
    grammar: Grammar,
    after: Option<String>,
    pub(super) ignored_keywords: Option<Vec<String>>,
}

impl Grammars {
    pub(super) fn new(vocabulary: Arc<dyn Vocabulary>) -> Self {
        Self { vocabulary, compiler: None, compiled: Vec::new() }
    }

    pub(super) fn get(&mut self, plan: &GrammarPlan) -> Result<RequestGrammar> {
        let kept = self.compiled.iter().position(|compiled| compiled.source == plan.source);
        let compiled = match kept {
            Some(index) => self.compiled.remove(index),
            None => self.compile(&plan.source)?,
        };
        let copy = RequestGrammar {
            grammar: compiled.grammar.detached(),
            after: plan.after.clone(),
            ignored_keywords: compiled.ignored_keywords.clone(),
        };
        if self.compiled.len() == KEPT_GRAMMARS {
            self.compiled.remove(0);
        }
        self.compiled.push(compiled);
        Ok(copy)
    }

    pub(super) fn compiler(&mut self) -> Result<&Compiler> {
        let compiler = match self.compiler.take() {
            Some(compiler) => compiler,
            None => Compiler::new(self.vocabulary.clone()).map_err(decode_core::Error::from)?,
        };
        Ok(self.compiler.insert(compiler))
    }

    fn compile(&mut self, source: &GrammarSource) -> Result<Compiled> {
        let (compiler, key) = (self.compiler()?, source.key());
        let (grammar, ignored_keywords) = match source {
            GrammarSource::Schema(schema) => (compiler.json_schema(schema).blame(key)?, None),
            GrammarSource::LenientSchema(schema) => {
                let (grammar, ignored) = compiler.lenient_json_schema(schema).blame(key)?;
                (grammar, Some(ignored))
            }
            GrammarSource::Regex(pattern) => (compiler.regex(pattern).blame(key)?, None),
            GrammarSource::Lark(grammar) => (compiler.lark(grammar).blame(key)?, None),
        };
        Ok(Compiled { source: source.clone(), grammar, ignored_keywords })
    }
}

impl RequestGrammar {
    /// The grammar at its start, for one sequence or one search.
    pub(super) fn constraint(&self) -> Box<dyn Constraint> {
        match &self.after {
            Some(marker) => Box::new(self.grammar.clone().after(marker)),
            None => Box::new(self.grammar.clone()),
        }
    }
}
