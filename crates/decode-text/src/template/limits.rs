//! Bounds on what one rendering may do.
//!
//! MiniJinja's fuel pays for instructions and for new text, but not for what lies inside a list, which can be deep, lazy,
//! or the same list many times over. So values are also weighed as they are made and used. A weight is in fuel: one for
//! each item, and one for 64 bytes of text.

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

use super::python::{Container, invalid};

/// The filter that weighs a value.
pub(super) const WEIGH: &str = "_weigh";
/// The filter that weighs its arguments, and returns them as a list.
pub(super) const WEIGH_ALL: &str = "_weigh_all";
/// The filter for a value that is put into a namespace.
pub(super) const STORE: &str = "_store";

const BYTES_PER_FUEL: usize = 64;
/// 64 MiB of text, or a million items.
const MAX_WEIGHT: u64 = 1 << 20;
/// A macro's text counts again each time that it is passed on.
const MAX_WRITTEN_BYTES: usize = 128 << 20;
const MAX_DEPTH: usize = 64;
/// What any chat may use, however small.
pub(super) const BASE_FUEL: u64 = 1 << 20;
/// The same for each of a probe's many chats.
pub(super) const PROBE_FUEL: u64 = 1 << 16;
const MAX_FUEL: u64 = 1 << 28;

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter(WEIGH, settle);
    environment.add_filter(STORE, store);
    environment.add_filter(WEIGH_ALL, |state: &State<'_, '_>, values: Rest<ValueOrKwargs>| {
        let values = values.into_values();
        values.iter().try_for_each(|value| Scales::weigh(state, value).map(drop))?;
        Ok::<_, Error>(values)
    });
}

/// The fuel for a chat. For each turn or tool, templates search the others or copy what they have written so far.
pub(super) fn fuel(base: u64, chat_weight: u64, turns_and_tools: usize) -> u64 {
    let passes = 256 + 16 * turns_and_tools as u64;
    chat_weight.saturating_mul(passes).saturating_add(base).min(MAX_FUEL)
}

/// The weight of a value that holds no list or dict but those of the chat.
pub(super) fn own_weight(value: &Value) -> u64 {
    match value.downcast_object_ref::<Container>() {
        Some(container) => container.weight,
        None => 1 + (value.as_str().map_or(0, str::len) / BYTES_PER_FUEL) as u64,
    }
}

/// Refuses a text that is too long before it is made.
pub(super) fn check_size(bytes: usize) -> Result<(), Error> {
    if (bytes / BYTES_PER_FUEL) as u64 > MAX_WEIGHT { Err(too_large()) } else { Ok(()) }
}

/// Pays for making or searching `count` times `bytes` of text, before that is done.
pub(super) fn reserve(state: &State<'_, '_>, count: usize, bytes: usize) -> Result<(), Error> {
    let bytes = count.saturating_mul(bytes);
    check_size(bytes)?;
    state.consume_fuel((bytes / BYTES_PER_FUEL) as u64)
}

/// Pays for a list of `count` items before it is made.
pub(super) fn reserve_items(state: &State<'_, '_>, count: usize) -> Result<(), Error> {
    reserve(state, count, BYTES_PER_FUEL)
}

pub(super) fn count_written(state: &mut State<'_, '_>, text: &str) -> Result<(), Error> {
    struct Written(usize);
    let Written(bytes) = state.get_or_insert_extension(Written(0));
    *bytes += text.len();
    if *bytes > MAX_WRITTEN_BYTES { Err(too_large()) } else { Ok(()) }
}

/// Whether this is a namespace or a `loop`, whose fields change. MiniJinja keeps their types private.
pub(super) fn is_mutable(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|object| ["::Namespace", "::Loop"].iter().any(|end| object.type_name().ends_with(end)))
}

fn settle(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    Scales::weigh(state, &value)?;
    listed(value)
}

/// Through a mutable value, others could be chained to any depth after they were weighed.
fn store(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    if value.as_object().is_some() && Scales::weigh(state, &value)?.met_mutable {
        return Err(invalid("a namespace cannot be given a namespace or a loop"));
    }
    Ok(value)
}

/// Makes lists of lazy sequences, whose depth cannot be seen.
fn listed(value: Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Iterable || value.downcast_object_ref::<Vec<Value>>().is_some() {
        value.try_iter()?.map(listed).collect()
    } else {
        Ok(value)
    }
}

#[derive(Default)]
struct Scales {
    weight: u64,
    met_mutable: bool,
}

impl Scales {
    fn weigh(state: &State<'_, '_>, value: &Value) -> Result<Self, Error> {
        let mut scales = Self::default();
        scales.add(value, 0)?;
        state.consume_fuel(scales.weight).map(|()| scales)
    }

    fn add(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        self.weight += own_weight(value);
        if self.weight > MAX_WEIGHT {
            return Err(too_large());
        }
        let Some(object) = value.as_object().filter(|object| !object.is::<Container>()) else { return Ok(()) };
        if depth == MAX_DEPTH {
            return Err(invalid(format!("a value is nested more than {MAX_DEPTH} deep")));
        }
        self.met_mutable |= is_mutable(value);
        for item in object.try_iter().into_iter().flatten() {
            self.add(&item, depth + 1)?;
            if value.kind() == ValueKind::Map {
                self.add(&value.get_item(&item)?, depth + 1)?;
            }
        }
        Ok(())
    }
}

fn too_large() -> Error {
    invalid("a value is too large; the limit is 64 MiB of text or a million items")
}
