//! A flag for each request key, made from the engine's table of keys.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command};
use decode_engine::{Flag, FlagForm, Key, Kind, Request};
use serde_json::Value;

use super::values;
use crate::output::Usage;

/// The keys that were given as flags.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestFlags(Vec<(Key, Value)>);

impl RequestFlags {
    pub(super) fn value(&self, key: Key) -> Option<&Value> {
        self.0.iter().find(|(given, _)| *given == key).map(|(_, value)| value)
    }

    pub(crate) fn request(&self) -> Result<Request> {
        let mut request = Request::new();
        for (key, value) in &self.0 {
            request.set(key.name(), value.clone()).map_err(|error| Usage(format!("--{}: {error}", long(*key))))?;
        }
        Ok(request)
    }
}

impl clap::Args for RequestFlags {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(key, flag)| argument(key, flag))).allow_negative_numbers(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for RequestFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |(key, flag): (Key, Flag)| {
            let mut values = matches.get_many::<Value>(key.name())?;
            let value = match is_repeated(flag) {
                true => values.filter_map(Value::as_array).flatten().cloned().collect(),
                false => values.next()?.clone(),
            };
            Some((key, value))
        };
        Ok(Self(flags().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn flags() -> impl Iterator<Item = (Key, Flag)> {
    Key::ALL.iter().filter_map(|&key| Some((key, key.flag()?)))
}

fn long(key: Key) -> String {
    key.name().replace('_', "-")
}

fn is_repeated(flag: Flag) -> bool {
    matches!(flag.form, FlagForm::Texts | FlagForm::TextsOrLists)
}

fn argument(key: Key, flag: Flag) -> Arg {
    let argument = Arg::new(key.name())
        .long(long(key))
        .short(flag.short)
        .visible_aliases(flag.alias)
        .value_name(flag.value_name)
        .help_heading(key.group())
        .help(format!("{}{}", key.help(), advice(flag.form)))
        .action(if is_repeated(flag) { ArgAction::Append } else { ArgAction::Set })
        .value_parser(parser(key.kind(), flag.form));
    match (key.kind(), flag.form) {
        (Kind::Bool | Kind::Either([Kind::Bool, ..]), _) => {
            argument.num_args(0..=1).require_equals(true).default_missing_value("true")
        }
        (Kind::Text, FlagForm::Plain) | (_, FlagForm::Texts) => argument.allow_hyphen_values(true),
        _ => argument,
    }
}

fn advice(form: FlagForm) -> &'static str {
    match form {
        FlagForm::Plain => "",
        FlagForm::Ids => " Write them as 1,504,2.",
        FlagForm::Texts => " Repeat the flag for each.",
        FlagForm::TextsOrLists => " Repeat the flag for each, or give a JSON list.",
        FlagForm::JsonOrFile | FlagForm::GrammarOrFile => " It may be in a file.",
    }
}

fn parser(kind: Kind, form: FlagForm) -> ValueParser {
    match kind {
        Kind::Word(words) => PossibleValuesParser::new(words).map(Value::String).into(),
        _ => ValueParser::new(move |text: &str| values::parse(kind, form, text)),
    }
}
