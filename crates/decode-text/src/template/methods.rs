//! The methods of Python's strings and lists that `minijinja_contrib::pycompat` lacks, or answers otherwise.

use std::collections::BTreeSet;

use minijinja::formatting::{self, FormatStyle};
use minijinja::value::{Tuple, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;

use super::limits::{reserve, reserve_items};
use super::python::{self, arguments, invalid, is_space};

pub(super) fn call(state: &mut State<'_, '_>, value: &Value, method: &str, given: &[Value]) -> Result<Value, Error> {
    let own = match (value.as_str(), value.kind(), method) {
        (Some(text), ..) => of_string(state, text, method, given),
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

pub(super) fn of_string(state: &State<'_, '_>, text: &str, method: &str, given: &[Value]) -> Result<Value, Error> {
    let part = || given.first().and_then(Value::as_str).ok_or_else(|| invalid(format!("{method} needs a string")));
    let three = |parts: [&str; 3]| Value::from(Tuple::from(parts.map(Value::from)));
    Ok(match method {
        "strip" | "lstrip" | "rstrip" => {
            reserve(state, 1, part().map_or(0, str::len))?;
            strip(text, method, given)?.into()
        }
        "replace" => replace(state, text, given)?.into(),
        "format" => format(state, text, given)?.into(),
        "ljust" | "rjust" | "center" | "zfill" => pad(state, text, method, given)?.into(),
        "split" | "rsplit" => split(state, text, method == "rsplit", given)?,
        "splitlines" => {
            reserve_items(state, text.lines().count())?;
            // pycompat does the rest.
            return Err(ErrorKind::UnknownMethod.into());
        }
        "find" | "rfind" => find(text, method == "rfind", given)?.map_or(Value::from(-1), Value::from),
        "index" | "rindex" => {
            find(text, method == "rindex", given)?.ok_or_else(|| invalid("the substring is not found"))?.into()
        }
        "count" if given.len() == 1 => text.matches(part()?).count().into(),
        "removeprefix" => text.strip_prefix(part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part()?).unwrap_or(text).into(),
        "partition" => match text.split_once(part()?) {
            Some((before, after)) => three([before, part()?, after]),
            None => three([text, "", ""]),
        },
        "rpartition" => match text.rsplit_once(part()?) {
            Some((before, after)) => three([before, part()?, after]),
            None => three(["", "", text]),
        },
        "isspace" | "isdigit" | "isnumeric" | "isalnum" | "isalpha" if text.is_empty() => false.into(),
        "islower" => (text.contains(char::is_lowercase) && !text.contains(char::is_uppercase)).into(),
        "isupper" => (text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)).into(),
        _ => return Err(ErrorKind::UnknownMethod.into()),
    })
}

fn replace(state: &State<'_, '_>, text: &str, given: &[Value]) -> Result<String, Error> {
    let [old, new, count] = arguments(given, ["old", "new", "count"])?;
    let count = count.and_then(|count| count.as_usize()).unwrap_or(usize::MAX);
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let (old, new) = (python::str(&old), python::str(&new));
    reserve(state, text.matches(&*old).take(count).count(), new.len())?;
    Ok(text.replacen(&*old, &new, count))
}

fn format(state: &State<'_, '_>, text: &str, given: &[Value]) -> Result<String, Error> {
    // Each field can hold any of the values, and each number within one can be its width.
    let fields = text.split('{').skip(1).map(|rest| rest.split_once('}').map_or("", |(field, _)| field));
    let numbers = fields.flat_map(|field| field.split(|character: char| !character.is_ascii_digit()));
    let widest = numbers.filter_map(|digits| digits.parse::<usize>().ok()).max().unwrap_or(0);
    let longest = given.iter().map(|value| python::str(value).len()).max().unwrap_or(0);
    reserve(state, text.matches('{').count(), widest.max(longest))?;
    formatting::format(FormatStyle::StrFormat, text, given)
}

fn pad(state: &State<'_, '_>, text: &str, method: &str, given: &[Value]) -> Result<String, Error> {
    let [width, fill] = arguments(given, ["width", "fillchar"])?;
    let width = width.and_then(|width| width.as_usize()).unwrap_or(0);
    let fill = fill.as_ref().and_then(Value::as_str).unwrap_or(if method == "zfill" { "0" } else { " " });
    let missing = width.saturating_sub(text.chars().count());
    reserve(state, missing, fill.len())?;
    let before = match method {
        "ljust" => 0,
        "center" => missing / 2 + (missing & width & 1),
        _ => missing,
    };
    let (sign, text) = text.split_at(usize::from(method == "zfill" && text.starts_with(['+', '-'])));
    Ok([sign, &fill.repeat(before), text, &fill.repeat(missing - before)].concat())
}

fn strip<'a>(text: &'a str, method: &str, given: &[Value]) -> Result<&'a str, Error> {
    let [characters] = arguments(given, ["chars"])?;
    let characters = characters.as_ref().and_then(Value::as_str).map(|text| text.chars().collect::<BTreeSet<_>>());
    let is_dropped = |character| characters.as_ref().map_or(is_space(character), |set| set.contains(&character));
    Ok(match method {
        "lstrip" => text.trim_start_matches(is_dropped),
        "rstrip" => text.trim_end_matches(is_dropped),
        _ => text.trim_matches(is_dropped),
    })
}

fn split(state: &State<'_, '_>, text: &str, from_end: bool, given: &[Value]) -> Result<Value, Error> {
    let [separator, limit] = arguments(given, ["sep", "maxsplit"])?;
    let count = limit.and_then(|limit| limit.as_usize()).map_or(usize::MAX, |limit| limit.saturating_add(1));
    let separator = separator.as_ref().and_then(Value::as_str);
    let gaps = separator.map_or_else(|| text.matches(is_space).count(), |separator| text.matches(separator).count());
    reserve_items(state, gaps.min(count))?;
    let mut parts: Vec<&str> = match separator {
        Some("") => return Err(invalid("the separator is empty")),
        Some(separator) if from_end => text.rsplitn(count, separator).collect(),
        Some(separator) => text.splitn(count, separator).collect(),
        None => words(text, count, from_end),
    };
    if from_end {
        parts.reverse();
    }
    Ok(parts.into_iter().collect())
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
