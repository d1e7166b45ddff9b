//! The methods of Python's strings and lists that `minijinja_contrib::pycompat` lacks, or answers otherwise.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;

use super::python::{self, arguments, invalid, is_space};

pub(super) fn call(state: &State<'_, '_>, value: &Value, method: &str, given: &[Value]) -> Result<Value, Error> {
    let own = match (value.as_str(), value.kind(), method) {
        (Some(text), ..) => of_string(text, method, given),
        (_, ValueKind::Seq | ValueKind::Iterable, "index") => {
            let place = value.try_iter()?.position(|item| Some(&item) == given.first());
            place.map(Value::from).ok_or_else(|| invalid("the item is not in the list"))
        }
        (_, ValueKind::Seq | ValueKind::Map, "copy") => Ok(value.clone()),
        _ => Err(ErrorKind::UnknownMethod.into()),
    };
    match own {
        Err(error) if error.kind() == ErrorKind::UnknownMethod => {
            pycompat::unknown_method_callback(state, value, method, given)
        }
        result => result,
    }
}

pub(super) fn of_string(text: &str, method: &str, given: &[Value]) -> Result<Value, Error> {
    let part = || given.first().and_then(Value::as_str).ok_or_else(|| invalid(format!("{method} needs a string")));
    Ok(match method {
        "strip" | "lstrip" | "rstrip" => strip(text, method, given)?.into(),
        "split" | "rsplit" => split(text, method == "rsplit", given)?,
        "find" | "rfind" => find(text, method == "rfind", given)?.map_or(Value::from(-1), Value::from),
        "index" | "rindex" => {
            find(text, method == "rindex", given)?.ok_or_else(|| invalid("the substring is not found"))?.into()
        }
        "count" if given.len() == 1 => text.matches(part()?).count().into(),
        "removeprefix" => text.strip_prefix(part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part()?).unwrap_or(text).into(),
        "partition" => match text.split_once(part()?) {
            Some((before, after)) => Value::from_iter([before, part()?, after]),
            None => Value::from_iter([text, "", ""]),
        },
        "rpartition" => match text.rsplit_once(part()?) {
            Some((before, after)) => Value::from_iter([before, part()?, after]),
            None => Value::from_iter(["", "", text]),
        },
        "isspace" | "isdigit" | "isnumeric" | "isalnum" | "isalpha" if text.is_empty() => false.into(),
        "islower" => (text.contains(char::is_lowercase) && !text.contains(char::is_uppercase)).into(),
        "isupper" => (text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)).into(),
        _ => return Err(ErrorKind::UnknownMethod.into()),
    })
}

fn strip<'a>(text: &'a str, method: &str, given: &[Value]) -> Result<&'a str, Error> {
    let [characters] = arguments(given, ["chars"])?;
    let characters = characters.as_ref().and_then(Value::as_str);
    let is_dropped = |character| characters.map_or(is_space(character), |characters| characters.contains(character));
    Ok(match method {
        "lstrip" => text.trim_start_matches(is_dropped),
        "rstrip" => text.trim_end_matches(is_dropped),
        _ => text.trim_matches(is_dropped),
    })
}

fn split(text: &str, from_end: bool, given: &[Value]) -> Result<Value, Error> {
    let [separator, limit] = arguments(given, ["sep", "maxsplit"])?;
    let count = limit.and_then(|limit| limit.as_usize()).map_or(usize::MAX, |limit| limit.saturating_add(1));
    let mut parts: Vec<&str> = match separator.as_ref().and_then(Value::as_str) {
        Some("") => return Err(invalid("the separator is empty")),
        Some(separator) if from_end => text.rsplitn(count, separator).collect(),
        Some(separator) => text.splitn(count, separator).collect(),
        None => words(text, count, from_end),
    };
    if from_end {
        parts.reverse();
    }
    Ok(python::list(parts.into_iter().map(Value::from).collect()))
}

/// At most `count` words in the order in which they are found, of which the last is all that is left.
fn words(mut rest: &str, count: usize, from_end: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        rest = if from_end { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) };
        let next = if from_end { rest.rsplit_once(is_space).map(|(a, b)| (b, a)) } else { rest.split_once(is_space) };
        let Some((word, others)) = next.filter(|_| words.len() + 1 < count) else { break };
        words.push(word);
        rest = others;
    }
    if !rest.is_empty() {
        words.push(rest);
    }
    words
}

/// The place of a part, counted in characters as slices count.
fn find(text: &str, from_end: bool, given: &[Value]) -> Result<Option<usize>, Error> {
    let [part, start, end] = arguments(given, ["sub", "start", "end"])?;
    let part = part.as_ref().and_then(Value::as_str).ok_or_else(|| invalid("the part to find must be a string"))?;
    let length = text.chars().count();
    let place = |index: Option<Value>, default| match index.and_then(|index| index.as_i64()) {
        Some(index @ ..0) => length.saturating_sub(index.unsigned_abs() as usize),
        Some(index) => length.min(index as usize),
        None => default,
    };
    let (start, end) = (place(start, 0), place(end, length));
    let window: String = text.chars().take(end).skip(start).collect();
    let found = if from_end { window.rfind(part) } else { window.find(part) };
    Ok(found.map(|byte| start + window[..byte].chars().count()))
}
