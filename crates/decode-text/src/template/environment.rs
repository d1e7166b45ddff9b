//! MiniJinja, set up as transformers sets up Jinja2.

use std::fmt::Write;
use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, Value};

use super::python::{self, invalid};
use super::{filters, json, limits, methods, operators};

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_formatter(|out, state, value| {
        let text = python::str(value);
        limits::count_written(state, &text)?;
        Ok(out.write_str(&text)?)
    });
    environment.set_unknown_method_callback(methods::call);
    environment.add_function("raise_exception", |message: &Value| Err::<Value, _>(invalid(python::str(message))));
    environment.add_function("strftime_now", strftime_now);
    environment.add_filter("tojson", json::tojson);
    // Jinja2 has none of these, and they would get round the limits.
    environment.remove_global("debug");
    environment.remove_filter("chain");
    environment.remove_filter("zip");
    filters::add_to(&mut environment);
    operators::add_to(&mut environment);
    limits::add_to(&mut environment);
    add_tests(&mut environment);
    environment
});

pub(super) fn with_fuel(fuel: u64) -> Environment<'static> {
    let mut environment = ENVIRONMENT.clone();
    environment.set_fuel(Some(fuel));
    environment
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
    /// Far beyond any real use. The text can be ten times as long.
    const MAX_BYTES: usize = 1 << 10;
    let mut text = String::new();
    if format.len() > MAX_BYTES || write!(text, "{}", chrono::Utc::now().format(format)).is_err() {
        return Err(invalid("strftime_now was given a format that it does not know"));
    }
    Ok(text)
}
