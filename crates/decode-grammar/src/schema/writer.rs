//! Writes the rules of a value. Strings, arrays and objects have files of their own.

use std::collections::{HashMap, VecDeque};

use llguidance::JsonCompileOptions;
use llguidance::derivre::{ExprRef, RegexAst};
use llguidance::earley::lexerspec::LexerSpec;
use serde_json::Value;

use super::cases::Case;
use super::node::{NodeId, Types};
use super::number::{self, Plan};
use super::rules::{Rules, Symbol};
use super::strings::{Role, Spelling};
use super::{BYTES_PER_STEP, Schema, Unquoted, invalid};
use crate::Result;
use crate::error::guarded;

const SPACES: &str = r"[ \t\r\n]+";

/// Adds to `rules` and to `lexer`. Returns the rules, and the symbol of the whole value.
pub(super) fn write(
    schema: &Schema<'_>,
    layout: &JsonCompileOptions,
    unquoted: Option<Unquoted<'_>>,
    rules: Rules,
    lexer: &mut LexerSpec,
) -> Result<(Rules, Symbol)> {
    let mut writer = Writer::new(schema, layout, rules, lexer)?;
    let root = match unquoted {
        Some(unquoted) => writer.unquoted_string(unquoted)?,
        None => writer.value(&[Schema::ROOT])?,
    };
    while let Some((container, parts, symbol)) = writer.unwritten.pop_front() {
        match container {
            Container::Array => writer.write_array(symbol, &parts)?,
            Container::Object => writer.write_object(symbol, &parts)?,
        }
    }
    Ok((writer.rules, root))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Container {
    Array,
    Object,
}

pub(super) struct Writer<'s, 'a> {
    pub(super) schema: &'s Schema<'a>,
    pub(super) rules: Rules,
    pub(super) spelling: Spelling,
    pub(super) comma: Symbol,
    pub(super) colon: Symbol,
    /// The white space that may stand between any two lexemes, if the layout has any.
    gap: Option<Symbol>,
    lexer: &'s mut LexerSpec,
    values: HashMap<Vec<NodeId>, Symbol>,
    numbers: HashMap<Plan, ExprRef>,
    containers: HashMap<(Container, Vec<NodeId>), Symbol>,
    /// Containers that have a symbol and no rules yet. Writing them later keeps recursion off the stack.
    unwritten: VecDeque<(Container, Vec<NodeId>, Symbol)>,
}

impl<'s, 'a> Writer<'s, 'a> {
    fn new(
        schema: &'s Schema<'a>,
        layout: &JsonCompileOptions,
        mut rules: Rules,
        lexer: &'s mut LexerSpec,
    ) -> Result<Self> {
        let mut lexeme = |rules: &mut Rules, pattern: &str| {
            crate::regex::check(pattern).map_err(|why| invalid(format!("#/x-guidance: {why}")))?;
            rules.lexeme(guarded(|| lexer.regex_builder.mk_regex(pattern)).map_err(invalid)?, lexer)
        };
        let mut comma = lexeme(&mut rules, &layout.item_separator)?;
        let mut colon = lexeme(&mut rules, &layout.key_separator)?;
        let mut gap = None;
        if let Some(pattern) = layout.whitespace_pattern.as_deref().or(layout.whitespace_flexible.then_some(SPACES)) {
            let spaces = lexeme(&mut rules, pattern)?;
            let gap = *gap.insert(rules.choice(vec![Vec::new(), vec![spaces]])?);
            comma = rules.choice(vec![vec![gap, comma, gap]])?;
            colon = rules.choice(vec![vec![gap, colon, gap]])?;
        }
        Ok(Self {
            schema,
            rules,
            spelling: Spelling::new(layout),
            comma,
            colon,
            gap,
            lexer,
            values: HashMap::new(),
            numbers: HashMap::new(),
            containers: HashMap::new(),
            unwritten: VecDeque::new(),
        })
    }

    /// A value that meets all of `nodes`.
    pub(super) fn value(&mut self, nodes: &[NodeId]) -> Result<Symbol> {
        if let Some(&symbol) = self.values.get(nodes) {
            return Ok(symbol);
        }
        // All scalars share one lexeme, so that a long `enum` costs the parser nothing.
        let (mut scalars, mut options) = (Vec::new(), Vec::new());
        for case in self.schema.exclusive_cases(nodes)? {
            self.add_scalars(&case, &mut scalars)?;
            for (container, types) in [(Container::Array, Types::ARRAY), (Container::Object, Types::OBJECT)] {
                if case.types.has(types) {
                    options.push(self.container(container, &case.parts)?);
                }
            }
        }
        if !scalars.is_empty() {
            options.push(self.lexeme(&RegexAst::Or(scalars))?);
        }
        options.sort_unstable();
        options.dedup();
        let symbol = match options[..] {
            [only] => only,
            _ => self.rules.choice(options.into_iter().map(|option| vec![option]).collect())?,
        };
        if let Some(&node) = nodes.first() {
            self.rules.note_origin(symbol, node);
        }
        self.values.insert(nodes.to_vec(), symbol);
        Ok(symbol)
    }

    fn add_scalars(&mut self, case: &Case<'a>, scalars: &mut Vec<RegexAst>) -> Result<()> {
        let literal = |text: &str| RegexAst::Literal(text.into());
        if case.types.has(Types::NULL) {
            scalars.push(literal("null"));
        }
        if case.types.has(Types::BOOLEAN) {
            let allowed = [true, false].into_iter().filter(|&value| case.literal.is_none_or(|only| *only == value));
            scalars.extend(allowed.map(|value| literal(&value.to_string())));
        }
        if case.types.has(Types::INTEGER | Types::FRACTION) {
            scalars.push(self.numbers(case)?);
        }
        if case.types.has(Types::STRING) {
            scalars.push(self.strings(case, Role::Value)?);
        }
        Ok(())
    }

    fn numbers(&mut self, case: &Case<'a>) -> Result<RegexAst> {
        let numbers = self.schema.numbers(&case.parts);
        if let Some(Value::Number(only)) = case.literal {
            return Ok(if numbers.contains(only) { RegexAst::Literal(number::text(only)) } else { RegexAst::NoMatch });
        }
        let has_fractions = case.types.has(Types::FRACTION);
        let plan = match numbers.plan(has_fractions) {
            Ok(plan) => plan,
            Err(without_step) => {
                let owner = case.parts.iter().find(|&&part| self.schema.nodes[part].numbers.has_step());
                self.schema.cannot_enforce(*owner.unwrap_or(&Schema::ROOT), "multipleOf", &number::step_advice())?;
                *without_step
            }
        };
        if let Some(&expression) = self.numbers.get(&plan) {
            return Ok(RegexAst::ExprRef(expression));
        }
        let ast = plan.ast();
        self.schema.spend(bytes_in(&ast) / BYTES_PER_STEP)?;
        let expression = self.expression(&ast)?;
        self.numbers.insert(plan, expression);
        Ok(RegexAst::ExprRef(expression))
    }

    fn container(&mut self, container: Container, parts: &[NodeId]) -> Result<Symbol> {
        // Leaving out the parts that say nothing about it lets all the open objects, say, share their rules.
        let has_a_say = |&part: &NodeId| match container {
            Container::Array => self.schema.nodes[part].limits_arrays(),
            Container::Object => self.schema.nodes[part].limits_objects(),
        };
        let key = (container, parts.iter().copied().filter(has_a_say).collect::<Vec<_>>());
        if let Some(&symbol) = self.containers.get(&key) {
            return Ok(symbol);
        }
        let symbol = self.rules.choice(Vec::new())?;
        self.unwritten.push_back((container, key.1.clone(), symbol));
        self.containers.insert(key, symbol);
        Ok(symbol)
    }

    pub(super) fn expression(&mut self, ast: &RegexAst) -> Result<ExprRef> {
        let before = self.lexer.cost();
        let expression = guarded(|| self.lexer.regex_builder.mk(ast)).map_err(invalid)?;
        self.schema.spend_fuel(self.lexer.cost() - before)?;
        Ok(expression)
    }

    pub(super) fn lexeme(&mut self, ast: &RegexAst) -> Result<Symbol> {
        let expression = self.expression(ast)?;
        self.rules.lexeme(expression, self.lexer)
    }

    pub(super) fn fixed(&mut self, text: &str) -> Result<Symbol> {
        self.lexeme(&RegexAst::Literal(text.into()))
    }

    pub(super) fn brackets(&mut self, open: &str, close: &str) -> Result<Brackets> {
        let (open, close) = (self.fixed(open)?, self.fixed(close)?);
        let Some(gap) = self.gap else { return Ok(Brackets { open, close, empty: vec![open, close] }) };
        Ok(Brackets {
            open: self.rules.choice(vec![vec![open, gap]])?,
            close: self.rules.choice(vec![vec![gap, close]])?,
            empty: vec![open, gap, close],
        })
    }
}

/// The brackets of a container, with the white space inside them.
pub(super) struct Brackets {
    pub(super) open: Symbol,
    pub(super) close: Symbol,
    /// Both, with nothing between them.
    pub(super) empty: Vec<Symbol>,
}

/// The length of the texts that derivre has to read for `ast`.
fn bytes_in(ast: &RegexAst) -> usize {
    match ast {
        RegexAst::Regex(text) | RegexAst::Literal(text) => text.len(),
        _ => ast.get_args().iter().map(bytes_in).sum(),
    }
}
