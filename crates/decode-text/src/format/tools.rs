use std::collections::HashSet;

use serde_json::{Value, json};

use super::kinds::Kinds;
use super::schema::{Case, cases};
use crate::{Error, Result};

/// The longest name of a tool, in bytes. OpenAI's API allows 64.
const MAX_NAME_BYTES: usize = 256;

/// Whether the model may call a tool, as in OpenAI's API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// It may answer or call.
    #[default]
    Auto,
    /// No call is looked for or enforced. Whatever the model writes is content.
    None,
    /// It must call at least one tool.
    Required,
    /// It must call this tool, once.
    Function(String),
}

impl ToolChoice {
    pub(super) fn allows(&self, tool: &Tool) -> bool {
        !matches!(self, Self::Function(name) if *name != tool.name)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Tool {
    pub(super) name: String,
    /// The schema of its arguments.
    pub(super) parameters: Value,
    pub(super) is_strict: bool,
}

/// Reads tools as OpenAI's API writes them, with or without the `function` around each.
pub(super) fn read(tools: &[Value]) -> Result<Vec<Tool>> {
    let tools: Vec<_> = tools.iter().enumerate().map(|(index, tool)| Tool::read(index, tool)).collect::<Result<_>>()?;
    let mut names = HashSet::new();
    match tools.iter().position(|tool| !names.insert(&tool.name)) {
        Some(index) => Err(bad_tool(index, format!("has the name `{}`, as an earlier tool does", tools[index].name))),
        None => Ok(tools),
    }
}

pub(super) fn bad_tool(index: usize, problem: impl Into<String>) -> Error {
    Error::BadChat { place: format!("tools[{index}]"), problem: problem.into() }
}

impl Tool {
    fn read(index: usize, tool: &Value) -> Result<Self> {
        let function = tool.get("function").unwrap_or(tool);
        let name = function["name"].as_str().ok_or_else(|| bad_tool(index, "has no `name`, so it cannot be called"))?;
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.trim() != name || name.contains(breaks_a_name) {
            let problem = "with no quote, backslash, control character or white space at either end";
            return Err(bad_tool(index, format!("must have a `name` of 1 to {MAX_NAME_BYTES} bytes, {problem}")));
        }
        let parameters = match [&function["parameters"], &function["input_schema"]] {
            [Value::Null, Value::Null] => json!({"properties": {}}),
            [Value::Null, schema] | [schema, _] => schema.clone(),
        };
        let is_object = |case: &Case| case.kinds().has(Kinds::OBJECT);
        if !parameters.is_object() || !cases(&parameters, &parameters).iter().any(is_object) {
            return Err(bad_tool(index, "must have the JSON Schema of an object as its `parameters`"));
        }
        let is_strict = match &function["strict"] {
            Value::Null => false,
            strict => strict.as_bool().ok_or_else(|| bad_tool(index, "must have true or false as its `strict`"))?,
        };
        Ok(Self { name: name.to_owned(), parameters, is_strict })
    }

    /// The names of its arguments, each with the kinds of value that it takes.
    pub(super) fn arguments(&self) -> Arguments {
        let root = &self.parameters;
        let kinds = |schema| cases(schema, root).iter().map(Case::kinds).collect::<Kinds>();
        let mut arguments = Arguments { names: Vec::new(), kinds: Vec::new(), others: Kinds::NONE };
        let top = cases(root, root);
        for case in &top {
            for (name, schema) in case.properties().into_iter().flatten() {
                arguments.names.push(name.clone());
                arguments.kinds.push(kinds(schema));
            }
            arguments.others = arguments.others | case.get("additionalProperties").map_or(Kinds::ALL, kinds);
        }
        arguments
    }
}

/// No format can write these in a name and read them back.
fn breaks_a_name(letter: char) -> bool {
    letter.is_control() || matches!(letter, '"' | '\\')
}

/// What is needed to read arguments whose text does not show their kind.
#[derive(Clone, Debug)]
pub(super) struct Arguments {
    pub(super) names: Vec<String>,
    kinds: Vec<Kinds>,
    others: Kinds,
}

impl Arguments {
    pub(super) fn kinds_of(&self, key: &str) -> Kinds {
        let named = self.names.iter().zip(&self.kinds).filter(|(name, _)| *name == key);
        match named.map(|(_, &kinds)| kinds).collect() {
            Kinds::NONE => self.others,
            kinds => kinds,
        }
    }
}
