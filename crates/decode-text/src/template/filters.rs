//! The filters that Jinja2 has and MiniJinja lacks, or answers otherwise.

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::limits::{reserve, reserve_items};
use super::methods;
use super::python::{self, Given, arguments, invalid, is_on};

// Jinja2's defaults.
const INDENT: &str = "    ";
const TRUNCATED_LENGTH: usize = 255;
const TRUNCATION_LEEWAY: usize = 5;
const CENTERED_WIDTH: usize = 80;

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("string", |value: &Value| python::str(value).into_owned());
    environment.add_filter("last", |value: &Value| Ok::<_, Error>(value.try_iter()?.last().unwrap_or_default()));
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment.add_filter("join", join);
    environment.add_filter("trim", trim);
    environment.add_filter("replace", replace);
    environment.add_filter("truncate", truncate);
    environment.add_filter("center", center);
    environment.add_filter("striptags", minijinja_contrib::filters::striptags);
    environment.add_filter("indent", indent);
    environment.add_filter("int", int);
    environment.add_filter("float", float);
    environment.add_filter("safe", |value: &Value| Value::from_safe_string(python::str(value).into_owned()));
    environment.add_filter("escape", escape);
    environment.add_filter("e", escape);
    environment.add_filter("wordcount", wordcount);
}

fn default(value: &Value, given: Given) -> Result<Value, Error> {
    let given = given.into_values();
    let [fallback, boolean] = arguments(&given, ["default_value", "boolean"])?;
    if !value.is_undefined() && (value.is_true() || !is_on(boolean)) {
        return Ok(value.clone());
    }
    // `default(none)` gives none, and a bare `default` an empty string.
    let first = given.first().filter(|first| !first.is_kwargs());
    Ok(fallback.or(first.cloned()).unwrap_or_else(|| "".into()))
}

fn join(state: &State<'_, '_>, value: &Value, given: Given) -> Result<String, Error> {
    let [separator, attribute] = arguments(&given.into_values(), ["d", "attribute"])?;
    reserve_items(state, value.len().unwrap_or(0))?;
    let mut texts = Vec::new();
    for mut item in value.try_iter()? {
        for step in attribute.iter().flat_map(|path| path.as_str().unwrap_or_default().split('.')) {
            item = item.get_attr(step)?;
        }
        texts.push(python::str(&item).into_owned());
    }
    let separator = separator.unwrap_or_default();
    let separator = python::str(&separator);
    reserve(state, texts.len(), separator.len())?;
    Ok(texts.join(&separator))
}

fn trim(state: &State<'_, '_>, value: &Value, given: Given) -> Result<Value, Error> {
    methods::of_string(state, &python::str(value), "strip", &given.into_values())
}

fn replace(state: &State<'_, '_>, value: &Value, given: Given) -> Result<Value, Error> {
    methods::of_string(state, &python::str(value), "replace", &given.into_values())
}

fn truncate(text: &str, given: Given) -> Result<String, Error> {
    let [length, killwords, end, leeway] = arguments(&given.into_values(), ["length", "killwords", "end", "leeway"])?;
    let size = |given: Option<Value>, default| given.map_or(Ok(default), usize::try_from);
    let (length, leeway) = (size(length, TRUNCATED_LENGTH)?, size(leeway, TRUNCATION_LEEWAY)?);
    let end = end.map_or("...".into(), |end| python::str(&end).into_owned());
    let room = length.checked_sub(end.chars().count()).ok_or_else(|| invalid("`end` is longer than `length`"))?;
    if text.chars().count() <= length.saturating_add(leeway) {
        return Ok(text.to_owned());
    }
    let kept: String = text.chars().take(room).collect();
    let words = kept.rsplit_once(' ').filter(|_| !is_on(killwords)).map_or(kept.as_str(), |(words, _)| words);
    Ok(format!("{words}{end}"))
}

fn center(state: &State<'_, '_>, value: &Value, width: Option<usize>) -> Result<Value, Error> {
    methods::of_string(state, &python::str(value), "center", &[width.unwrap_or(CENTERED_WIDTH).into()])
}

fn indent(state: &State<'_, '_>, value: &Value, given: Given) -> Result<String, Error> {
    let [width, first, blank] = arguments(&given.into_values(), ["width", "first", "blank"])?;
    let indentation = width.as_ref().map_or(INDENT.to_owned(), python::indentation);
    let (first, blank) = (is_on(first), is_on(blank));
    let text = format!("{}\n", python::str(value));
    reserve(state, text.lines().count(), indentation.len())?;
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

fn int(value: &Value, given: Given) -> Result<Value, Error> {
    let [fallback] = arguments(&given.into_values(), ["default"])?;
    let whole = python::str(value).trim().parse::<i128>().ok();
    let cut = || number(value).filter(|number| number.is_finite()).map(|number| number as i128);
    Ok(whole.or_else(cut).map(Value::from).or(fallback).unwrap_or(0.into()))
}

fn float(value: &Value, given: Given) -> Result<Value, Error> {
    let [fallback] = arguments(&given.into_values(), ["default"])?;
    Ok(number(value).map(Value::from).or(fallback).unwrap_or(0.0.into()))
}

pub(super) fn escape(value: &Value) -> Value {
    if value.is_safe() {
        return value.clone();
    }
    let text = python::str(value).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    Value::from_safe_string(text.replace('"', "&#34;").replace('\'', "&#39;"))
}

fn wordcount(value: &Value) -> usize {
    let is_gap = |character: char| !character.is_alphanumeric() && character != '_';
    python::str(value).split(is_gap).filter(|word| !word.is_empty()).count()
}
