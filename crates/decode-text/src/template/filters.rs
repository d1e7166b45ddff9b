//! The filters that Jinja2 has and MiniJinja lacks, or answers otherwise.

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, Value, filters};

use super::methods;
use super::python::{self, arguments, is_on};

/// Jinja2's default for `indent`.
const INDENT: &str = "    ";

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("string", |value: &Value| python::str(value).into_owned());
    environment.add_filter("length", length);
    environment.add_filter("count", length);
    environment
        .add_filter("items", |value: &Value| unless_undefined(value, Vec::<Value>::new().into(), filters::items));
    environment.add_filter("first", |value: &Value| unless_undefined(value, Value::UNDEFINED, filters::first));
    environment.add_filter("last", |value: &Value| Ok::<_, Error>(value.try_iter()?.last().unwrap_or_default()));
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment.add_filter("join", join);
    environment.add_filter("trim", trim);
    environment.add_filter("replace", replace);
    environment.add_filter("indent", indent);
    environment.add_filter("int", int);
    environment.add_filter("float", float);
    environment.add_filter("escape", escape);
    environment.add_filter("e", escape);
    environment.add_filter("wordcount", wordcount);
}

fn unless_undefined(value: &Value, empty: Value, filter: fn(&Value) -> Result<Value, Error>) -> Result<Value, Error> {
    if value.is_undefined() { Ok(empty) } else { filter(value) }
}

fn length(value: &Value) -> Result<usize, Error> {
    match value.kind() {
        ValueKind::Undefined => Ok(0),
        ValueKind::Iterable => Ok(value.try_iter()?.count()),
        _ => filters::length(value),
    }
}

fn default(value: &Value, given: Rest<Value>) -> Result<Value, Error> {
    let [fallback, boolean] = arguments(&given, ["default_value", "boolean"])?;
    if !value.is_undefined() && (value.is_true() || !is_on(boolean)) {
        return Ok(value.clone());
    }
    // `default(none)` gives none, and a bare `default` an empty string.
    let first = given.first().filter(|first| !first.is_kwargs());
    Ok(fallback.or(first.cloned()).unwrap_or_else(|| "".into()))
}

fn join(value: &Value, given: Rest<Value>) -> Result<String, Error> {
    let [separator, attribute] = arguments(&given, ["d", "attribute"])?;
    let mut texts = Vec::new();
    for mut item in value.try_iter()? {
        for step in attribute.iter().flat_map(|path| path.as_str().unwrap_or_default().split('.')) {
            item = item.get_attr(step)?;
        }
        texts.push(python::str(&item).into_owned());
    }
    Ok(texts.join(&python::str(&separator.unwrap_or_default())))
}

fn trim(value: &Value, given: Rest<Value>) -> Result<Value, Error> {
    methods::of_string(&python::str(value), "strip", &given)
}

fn replace(value: &Value, given: Rest<Value>) -> Result<String, Error> {
    let [old, new, count] = arguments(&given, ["old", "new", "count"])?;
    let count = count.and_then(|count| count.as_usize()).unwrap_or(usize::MAX);
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    Ok(python::str(value).replacen(&*python::str(&old), &python::str(&new), count))
}

fn indent(value: &Value, given: Rest<Value>) -> Result<String, Error> {
    let [width, first, blank] = arguments(&given, ["width", "first", "blank"])?;
    let indentation = width.as_ref().map_or(INDENT.to_owned(), python::indentation);
    let (first, blank) = (is_on(first), is_on(blank));
    let text = format!("{}\n", python::str(value));
    let lines = text.lines().enumerate().map(|(index, line)| {
        let is_indented = if index == 0 { first } else { blank || !line.is_empty() };
        if is_indented { format!("{indentation}{line}") } else { line.to_owned() }
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn number(value: &Value) -> Option<f64> {
    match value.kind() {
        ValueKind::Bool => Some(f64::from(u8::from(value.is_true()))),
        _ => python::str(value).trim().parse().ok(),
    }
}

fn int(value: &Value, given: Rest<Value>) -> Result<Value, Error> {
    let [fallback] = arguments(&given, ["default"])?;
    let whole = python::str(value).trim().parse::<i128>().ok();
    let cut = || number(value).filter(|number| number.is_finite()).map(|number| number as i128);
    Ok(whole.or_else(cut).map(Value::from).or(fallback).unwrap_or(0.into()))
}

fn float(value: &Value, given: Rest<Value>) -> Result<Value, Error> {
    let [fallback] = arguments(&given, ["default"])?;
    Ok(number(value).map(Value::from).or(fallback).unwrap_or(0.0.into()))
}

fn escape(value: &Value) -> String {
    let text = python::str(value).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&#34;").replace('\'', "&#39;")
}

fn wordcount(value: &Value) -> usize {
    let is_gap = |character: char| !character.is_alphanumeric() && character != '_';
    python::str(value).split(is_gap).filter(|word| !word.is_empty()).count()
}
