//! What the [table](super::table) says of a key.

use std::fmt;

use super::Key;

/// The JSON values that a key takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// True or false.
    Bool,
    /// A whole number.
    Integer,
    /// Any finite number.
    Number,
    /// Any string.
    Text,
    /// One of these strings.
    Word(&'static [&'static str]),
    /// A list of these.
    List(&'static Kind),
    /// An object whose values are these.
    Map(&'static Kind),
    /// Any JSON.
    Any,
    /// Any of these.
    Either(&'static [Kind]),
}

/// How a key is written on a command line. Its long name is the key's, with `-` for `_`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Flag {
    /// What the help calls its value.
    pub value_name: &'static str,
    /// Its letter, if it has one.
    pub short: Option<char>,
    /// A second long name.
    pub alias: Option<&'static str>,
    /// How its value is read.
    pub form: FlagForm,
}

/// How the value of a [`Flag`] is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagForm {
    /// As its [`Kind`] suggests: a text or a word as it is, and all else as JSON.
    Plain,
    /// Token ids between commas, with or without brackets.
    Ids,
    /// One text of a list each time that the flag is given.
    Texts,
    /// As `Texts`, or several as a JSON list.
    TextsOrLists,
    /// JSON, or the name of a file that holds it.
    JsonOrFile,
    /// A Lark grammar, or the name of a file that holds one.
    GrammarOrFile,
}

/// The part that a key plays. The rules on conflicts treat the keys of one role alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// No rule covers it, except by name.
    Other,
    /// The answer repeats it, and nothing reads it.
    Label,
    /// It holds the prompt.
    Prompt,
    /// It needs the chat template.
    Template,
    /// It edits a row from the history.
    Processor,
    Temperature,
    /// It rules out unlikely tokens when sampling.
    Cut,
    /// It asks for a beam search.
    Search,
    /// It means something only to a beam search.
    Beams,
    /// It says what the text must be.
    Constraint,
    /// It means something only to a grammar. As a default, it passes over the requests that have none.
    Grammar,
    /// It means something only with drafts.
    Drafts,
}

/// All that an entry of the table says beside its help, name and type.
#[derive(Clone, Copy)]
pub(crate) struct About {
    flag: Flag,
    role: Role,
    is_in_config: bool,
    other_names: &'static [&'static str],
}

impl About {
    pub(super) const fn new(value_name: &'static str) -> Self {
        let flag = Flag { value_name, short: None, alias: None, form: FlagForm::Plain };
        Self { flag, role: Role::Other, is_in_config: false, other_names: &[] }
    }

    pub(super) const fn label() -> Self {
        Self::new("").role(Role::Label)
    }

    pub(super) const fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub(super) const fn form(self, form: FlagForm) -> Self {
        Self { flag: Flag { form, ..self.flag }, ..self }
    }

    pub(super) const fn short(self, letter: char) -> Self {
        Self { flag: Flag { short: Some(letter), ..self.flag }, ..self }
    }

    pub(super) const fn alias(self, name: &'static str) -> Self {
        Self { flag: Flag { alias: Some(name), ..self.flag }, ..self }
    }

    /// A generation config may hold it too.
    pub(super) const fn in_config(self) -> Self {
        Self { is_in_config: true, ..self }
    }

    /// Its names in OpenAI's API, vLLM, SGLang, llama.cpp, Ollama and transformers, for which an error suggests ours.
    pub(super) const fn elsewhere(self, other_names: &'static [&'static str]) -> Self {
        Self { other_names, ..self }
    }
}

pub(super) struct Entry {
    pub(super) name: &'static str,
    pub(super) group: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: Kind,
    pub(super) about: About,
}

impl Key {
    /// The key of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|key| key.name() == name)
    }

    /// Its name in JSON and Python.
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    /// What it does, in a sentence or two.
    pub fn help(self) -> &'static str {
        self.entry().help.trim_start()
    }

    /// The heading that it is listed under, such as `Sampling`.
    pub fn group(self) -> &'static str {
        self.entry().group
    }

    /// The values that it takes, beside null.
    pub fn kind(self) -> Kind {
        self.entry().kind
    }

    /// How it is written on a command line. A label has no flag.
    pub fn flag(self) -> Option<Flag> {
        (self.role() != Role::Label).then_some(self.entry().about.flag)
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied()
    }

    /// The keys that play `role`, in the table's order.
    pub(crate) fn of(role: Role) -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(move |key| key.role() == role)
    }

    pub(crate) fn role(self) -> Role {
        self.entry().about.role
    }

    /// Whether setting it turns sampling on.
    pub(crate) fn is_for_sampling(self) -> bool {
        matches!(self.role(), Role::Temperature | Role::Cut)
    }

    pub(crate) fn is_in_config(self) -> bool {
        self.entry().about.is_in_config
    }

    pub(crate) fn other_names(self) -> &'static [&'static str] {
        self.entry().about.other_names
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.name().into()
    }
}
