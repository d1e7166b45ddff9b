//! MiniJinja, set up as transformers sets up Jinja2.

use std::fmt::Write;

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, Value};

use super::python::{self, invalid};
use super::{filters, json, methods};

const NAME: &str = "chat_template";

pub(super) fn compile(source: &str) -> Result<Environment<'static>, String> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_debug(false);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&python::str(value))?));
    environment.set_unknown_method_callback(methods::call);
    environment.add_function("raise_exception", |message: &Value| Err::<Value, _>(invalid(python::str(message))));
    environment.add_function("strftime_now", strftime_now);
    environment.add_filter("tojson", json::tojson);
    filters::add_to(&mut environment);
    add_tests(&mut environment);

    // Jinja2 reads every kind of line ending as a line feed.
    let source = without_generation_tags(&source.replace("\r\n", "\n").replace('\r', "\n"));
    environment.add_template_owned(NAME, source).map_err(|error| error.to_string())?;
    Ok(environment)
}

pub(super) fn render(environment: &Environment<'_>, context: Value) -> Result<String, String> {
    environment.get_template(NAME).and_then(|template| template.render(context)).map_err(|error| error.to_string())
}

/// The tests that Python's types answer otherwise. Jinja2's undefined value is an empty sequence.
fn add_tests(environment: &mut Environment<'_>) {
    use ValueKind::{Bool, Iterable, Map, Number, Seq, String, Undefined};
    let holds_items = |value: &Value| matches!(value.kind(), Undefined | String | Seq | Map | Iterable);
    environment.add_test("iterable", holds_items);
    environment.add_test("sequence", holds_items);
    environment.add_test("number", |value: &Value| matches!(value.kind(), Number | Bool));
}

fn strftime_now(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    let written = write!(text, "{}", chrono::Utc::now().format(format));
    written.map(|()| text).map_err(|_| invalid(format!("`{format}` is not a format for strftime_now")))
}

/// transformers' `generation` blocks mark text for training. They render as their body, in a scope of its own.
fn without_generation_tags(source: &str) -> String {
    let rewrite = |part: &str| {
        let keyword = part.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+']).trim());
        match keyword {
            Some("generation" | "endgeneration") => part.replacen("generation", "with", 1),
            _ => part.to_owned(),
        }
    };
    source.split("{%").map(rewrite).collect::<Vec<_>>().join("{%")
}
