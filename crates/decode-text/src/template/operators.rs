//! The operators that mean more in Python than in MiniJinja, as filters that a program is patched to call.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Environment, Error, State, Value};

use super::filters::escape;
use super::limits::is_mutable;
use super::python::{self, invalid};

/// `a ~ b`.
pub(super) const CONCATENATE: &str = "_concatenate";
/// The operands of `a + b`, as a list.
pub(super) const SUMMANDS: &str = "_summands";
/// `a % b`.
pub(super) const REMAINDER: &str = "_remainder";
/// `a.name`, for a name among [`DICT_METHODS`].
pub(super) const ATTRIBUTE: &str = "_attribute";

/// In Jinja2 these hide the keys of the same name, such as the `items` of an array's schema.
pub(super) const DICT_METHODS: [&str; 5] = ["items", "keys", "values", "get", "copy"];

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter(CONCATENATE, |left: &Value, right: &Value| [python::str(left), python::str(right)].concat());
    environment.add_filter(SUMMANDS, summands);
    environment.add_filter(REMAINDER, remainder);
    environment.add_filter(ATTRIBUTE, attribute);
}

/// A text that is marked `safe` escapes one that is added to it, even where nothing else is escaped.
fn summands(left: Value, right: Value) -> Vec<Value> {
    let is_markup = left.is_safe() || right.is_safe();
    let ready = |value: Value| if is_markup && value.kind() == ValueKind::String { escape(&value) } else { value };
    vec![ready(left), ready(right)]
}

fn remainder(state: &mut State<'_, '_>, left: &Value, right: &Value) -> Result<Value, Error> {
    if left.kind() == ValueKind::String {
        let values = if right.is_tuple() { right.try_iter()?.collect() } else { vec![right.clone()] };
        return state.apply_filter("format", &[vec![left.clone()], values].concat());
    }
    // The result has the sign of the divisor.
    let remainder = if left.is_integer() && right.is_integer() {
        let (left, right) = (i128::try_from(left.clone())?, i128::try_from(right.clone())?);
        left.checked_rem_euclid(right).map(|rest| Value::from(if right < 0 && rest != 0 { rest + right } else { rest }))
    } else {
        let (left, right) = (f64::try_from(left.clone())?, f64::try_from(right.clone())?);
        let rest = left.rem_euclid(right);
        (right != 0.0).then(|| Value::from(if right < 0.0 && rest != 0.0 { rest + right } else { rest }))
    };
    remainder.ok_or_else(|| invalid("division by zero"))
}

fn attribute(value: &Value, name: &str) -> Result<Value, Error> {
    if value.kind() == ValueKind::Map && !is_mutable(value) {
        Ok(Value::from_object(Method))
    } else {
        value.get_attr(name)
    }
}

/// A dict's method that is named and not called.
#[derive(Debug)]
struct Method;

impl Object for Method {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<built-in method of dict object>")
    }
}
