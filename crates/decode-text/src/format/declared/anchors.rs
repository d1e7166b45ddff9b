//! Turns the literals and regular expressions that open and close a declared field into patterns.

use regex_syntax::hir::{Class, Hir, HirKind, Repetition};
use serde_json::Value;

use crate::Markers;
use crate::format::pattern::{Pattern, Unit, Units, marked};

/// Alternatives multiply, and only so many are kept.
const MAX_FORMS: usize = 16;
const MAX_SOURCE_BYTES: usize = 1024;

/// Stands for a tag's value until the pattern is split there.
const VALUE: Unit = Unit::Char('\0');

pub(super) struct Anchors<'a> {
    markers: &'a Markers,
    /// The group that captures a tool's name.
    name_group: &'a str,
}

impl<'a> Anchors<'a> {
    pub(super) fn new(markers: &'a Markers, name_group: &'a str) -> Self {
        Self { markers, name_group }
    }

    /// The forms of a field's `open` or `close`. There are none if it has none, or if they cannot be listed.
    pub(super) fn of(&self, field: &Value, side: &str) -> Vec<Pattern> {
        let literal = |text: &Value| {
            text.as_str().filter(|text| text.len() <= MAX_SOURCE_BYTES).map(|text| marked(self.markers, text))
        };
        let mut forms = match (&field[side], &field[format!("{side}_pattern")]) {
            (Value::Array(texts), _) => texts.iter().take(MAX_FORMS).filter_map(literal).collect(),
            (_, Value::String(source)) => self.forms(source).unwrap_or_default(),
            (text, _) => Vec::from_iter(literal(text)),
        };
        forms.retain(|form| !form.is_blank() && !form.contains(&Unit::Key) && !form.contains(&VALUE));
        forms
    }

    /// What stands before a tag's key, between that and its value, and after the value.
    pub(super) fn tag(&self, source: &str) -> Option<(Pattern, Pattern, Pattern)> {
        let form = self.forms(source)?.into_iter().find(|form| !form.contains(&Unit::Name))?;
        let (before_key, rest) = form.around(&[Unit::Key])?;
        let (open, close) = rest.around(&[VALUE]).filter(|(_, close)| close.marker().is_some())?;
        Some((before_key.to_vec(), open.to_vec(), close.to_vec()))
    }

    fn forms(&self, source: &str) -> Option<Vec<Pattern>> {
        let hir = (source.len() <= MAX_SOURCE_BYTES).then(|| regex_syntax::parse(source).ok())??;
        // A marker's name can be spread over alternatives, so tokens are found last.
        let with_tokens = |form: Pattern| {
            let runs = form.runs();
            runs.flat_map(|run| if run[0].char().is_some() { marked(self.markers, &run.text()) } else { run.to_vec() })
                .collect()
        };
        Some(self.expand(&hir)?.into_iter().map(with_tokens).collect())
    }

    fn expand(&self, hir: &Hir) -> Option<Vec<Pattern>> {
        let only = |unit| Some(vec![vec![unit]]);
        let mut forms = match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => vec![Vec::new()],
            HirKind::Literal(text) => vec![str::from_utf8(&text.0).ok()?.chars().map(Unit::Char).collect()],
            HirKind::Capture(group) => match group.name.as_deref() {
                Some(name) if name == self.name_group => return only(Unit::Name),
                Some("key") => return only(Unit::Key),
                Some("value") => return only(VALUE),
                Some("id") if group.sub.properties().explicit_captures_len() == 0 => return only(Unit::Id),
                _ => self.expand(&group.sub)?,
            },
            HirKind::Class(class) => vec![vec![unit_of(class)?]],
            HirKind::Repetition(Repetition { min, sub, .. }) => match (sub.kind(), min) {
                (HirKind::Class(class), _) => match unit_of(class) {
                    Some(unit @ (Unit::Space | Unit::Index)) => return only(unit),
                    _ => (*min == 0).then(|| vec![Vec::new()])?,
                },
                (_, 0) => [self.expand(sub).unwrap_or_default(), vec![Vec::new()]].concat(),
                (_, 1) => self.expand(sub)?,
                _ => return None,
            },
            HirKind::Alternation(options) => {
                options.iter().filter_map(|option| self.expand(option)).flatten().collect()
            }
            HirKind::Concat(parts) => parts.iter().try_fold(vec![Vec::new()], |starts, part| {
                let ends = self.expand(part)?;
                let joined = starts.iter().flat_map(|start| ends.iter().map(move |end| [&start[..], end].concat()));
                Some(joined.take(MAX_FORMS).collect::<Vec<_>>())
            })?,
        };
        forms.truncate(MAX_FORMS);
        Some(forms)
    }
}

/// What stands for a class of white space, of digits, or of a few characters of which any will do.
fn unit_of(class: &Class) -> Option<Unit> {
    let Class::Unicode(class) = class else { return None };
    let ends = || class.ranges().iter().flat_map(|range| [range.start(), range.end()]);
    match class.ranges().first()? {
        _ if ends().all(char::is_whitespace) => Some(Unit::Space),
        first if (first.start(), first.end()) == ('0', '9') && ends().all(char::is_numeric) => Some(Unit::Index),
        first if class.ranges().iter().all(|range| range.len() == 1) => Some(Unit::Char(first.start())),
        _ => None,
    }
}
