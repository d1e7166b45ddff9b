//! Writes a call of each tool with made-up values, for a drafter to guess from.

use serde_json::Value;

use super::kinds::Kinds;
use super::layout::{Calls, Notation};
use super::pattern::{Pattern, Unit, Units, chars};
use super::tools::Tool;

/// One call of `tool`, with every argument in the schema's order.
pub(super) fn call(calls: &Calls, tool: &Tool) -> Pattern {
    let (arguments, notation) = (tool.arguments(), &calls.notation);
    let mut written = Vec::new();
    for (index, key) in arguments.names.iter().enumerate() {
        let kinds = arguments.kinds_of(key);
        let Some(members) = &calls.members else {
            let key = if notation.has_bare_keys { key.clone() } else { Value::from(&key[..]).to_string() };
            let comma = if index == 0 { &[][..] } else { &notation.comma };
            written.extend([comma, &chars(&key), &notation.colon, &value(kinds, notation)].concat());
            continue;
        };
        if let Some(wrapper) = members.wrappers.iter().find(|wrapper| wrapper.kinds.has(kinds)) {
            let is_unquoted = (wrapper.kinds & kinds).has(Kinds::STRING) && !wrapper.close.is_blank();
            let value = if is_unquoted { chars("x") } else { value(kinds, notation) };
            let member = [&members.before_value(index == 0, wrapper)[..], &value, &wrapper.close].concat();
            written.extend(member.replace(&[Unit::Key], &chars(key)));
        }
    }
    if calls.members.is_none() {
        written = [chars("{"), written, chars("}")].concat();
    }
    let call = [&calls.first[0][..], &written, &calls.end, &calls.close].concat();
    call.replace(&[Unit::Name], &chars(&tool.name))
}

fn value(kinds: Kinds, notation: &Notation) -> Pattern {
    let quote = notation.quote.clone().unwrap_or_else(|| chars("\""));
    let string = [&quote[..], &chars("x"), &quote].concat();
    if kinds.has(Kinds::STRING) {
        string
    } else if kinds.has(Kinds::ARRAY) {
        [chars("["), string, chars("]")].concat()
    } else {
        chars("1")
    }
}
