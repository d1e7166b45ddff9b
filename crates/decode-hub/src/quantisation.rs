//! Which of a repository's GGUF files a quantisation's name means.

use std::collections::{BTreeMap, BTreeSet};

use crate::files;
use crate::{Error, Result};

/// What sets a quantisation's name apart in a file's. `_` does not, or `Q4_K` would mean `Q4_K_M` too.
const SEPARATORS: [char; 3] = ['-', '.', '/'];
/// Marks a variant that some repositories hold beside the plain file of the same quantisation.
const VARIANT: &str = "ud";

/// One model's files.
#[derive(Default)]
struct Model<'a> {
    whole: Option<&'a str>,
    parts: BTreeSet<&'a str>,
    part_count: usize,
}

/// The files of the quantisation `wanted`, in order. It can also be any longer part of their name.
pub(crate) fn choose<'a>(id: &str, files: &'a [String], wanted: &str) -> Result<Vec<&'a str>> {
    let models = models(files);
    let tag = Name::parse(wanted).map_or(wanted, |name| name.stem);
    let mut found: Vec<_> = models.iter().filter(|(stem, _)| holds(stem, tag)).collect();
    narrow(&mut found, |(stem, _)| stem.eq_ignore_ascii_case(tag));
    narrow(&mut found, |(stem, _)| !holds(stem, VARIANT));

    let (model, wanted) = (id.to_owned(), wanted.to_owned());
    match found[..] {
        [] => Err(Error::NoSuchQuantization { model, wanted, available: available(files) }),
        [(_, Model { whole: Some(file), .. })] => Ok(vec![file]),
        [(_, Model { parts, part_count, .. })] if parts.len() == *part_count => Ok(parts.iter().copied().collect()),
        [(stem, Model { parts, part_count, .. })] => {
            let name = |part| format!("{stem}-{part:05}-of-{part_count:05}.gguf");
            let missing = (1..=*part_count).map(name).find(|name| !parts.contains(name.as_str()));
            Err(decode_files::Error::MissingPart {
                path: format!("{id}/{}", missing.unwrap_or_default()).into(),
                count: *part_count,
            }
            .into())
        }
        _ => {
            let files = found.iter().map(|(stem, _)| format!("{stem}.gguf")).collect();
            Err(Error::AmbiguousQuantization { model, wanted, files })
        }
    }
}

/// The names of the quantisations among `files`.
pub(crate) fn available(files: &[String]) -> Vec<String> {
    let is_type = |word: &&str| {
        let word = word.to_lowercase();
        let rest = ["q", "iq", "tq", "f", "fp", "bf", "mxfp"].map(|start| word.strip_prefix(start));
        rest.into_iter().flatten().any(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
    };
    let names = models(files).into_keys().map(|stem| stem.rsplit(SEPARATORS).find(is_type).unwrap_or(stem));
    names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}

/// Keeps the preferred items, if there are any.
fn narrow<T>(items: &mut Vec<T>, is_preferred: impl Fn(&T) -> bool) {
    if items.iter().any(&is_preferred) {
        items.retain(is_preferred);
    }
}

fn holds(stem: &str, tag: &str) -> bool {
    let between_dashes = |name: &str| format!("-{}-", name.to_lowercase().replace(SEPARATORS, "-"));
    let stem = between_dashes(stem);
    // Some names do join the quantisation on with `_`, as in `model_q8_0`.
    stem.contains(&between_dashes(tag)) || tag.contains('_') && stem.ends_with(&format!("_{}-", tag.to_lowercase()))
}

/// The models by their files' stem.
fn models(files: &[String]) -> BTreeMap<&str, Model<'_>> {
    let mut models = BTreeMap::<_, Model<'_>>::new();
    for file in files.iter().filter(|file| files::is_plain_path(file)) {
        let Some(name) = Name::parse(file).filter(|name| !is_companion(name.stem)) else { continue };
        let model = models.entry(name.stem).or_default();
        match name.part_count {
            Some(count) => {
                model.parts.insert(file);
                model.part_count = count;
            }
            None => model.whole = Some(file),
        }
    }
    models
}

/// An image encoder, or the statistics that a quantisation was made with.
fn is_companion(stem: &str) -> bool {
    let last = stem.rsplit('/').next().unwrap_or(stem).to_lowercase();
    last.contains("mmproj") || last.starts_with("imatrix") || last.ends_with("imatrix")
}

/// `STEM.gguf`, or `STEM-00001-of-00003.gguf`.
struct Name<'a> {
    stem: &'a str,
    part_count: Option<usize>,
}

impl<'a> Name<'a> {
    fn parse(file: &'a str) -> Option<Self> {
        let (name, _) = file.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("gguf"))?;
        let number = |digits: &str| digits.parse::<usize>().ok().filter(|_| digits.len() == 5);
        let split = || {
            let (start, count) = name.rsplit_once("-of-")?;
            let (stem, part) = start.rsplit_once('-')?;
            number(part).and(number(count)).map(|count| Self { stem, part_count: Some(count) })
        };
        Some(split().unwrap_or(Self { stem: name, part_count: None }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(files: &[&str], wanted: &str) -> String {
        let files: Vec<_> = files.iter().map(|&file| file.to_owned()).collect();
        choose("a/b", &files, wanted).map_or_else(|error| error.to_string(), |files| files.join(" "))
    }

    #[test]
    fn a_name_is_matched_whole_in_any_case() {
        let files = ["m-q4_k_m.gguf", "m.Q4_K.gguf", "m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m-IQ4_NL.gguf"];
        assert_eq!(chosen(&files, "Q4_K_M"), "m-q4_k_m.gguf");
        assert_eq!(chosen(&files, "q4_k"), "m.Q4_K.gguf");
        assert_eq!(chosen(&files, "f16"), "m-F16.gguf");
        assert!(chosen(&files, "Q4_NL").ends_with("it has BF16, F16, IQ4_NL, Q4_K, q4_k_m"));
        assert_eq!(chosen(&["m_q8_0.gguf", "README.md"], "Q8_0"), "m_q8_0.gguf");
        assert!(chosen(&["../m-Q8_0.gguf"], "Q8_0").ends_with("it has none"));
    }

    #[test]
    fn several_files_are_never_guessed_between() {
        let files = ["small-Q8_0.gguf", "large-Q8_0.gguf", "large-UD-Q8_0.gguf"];
        assert!(chosen(&files, "Q8_0").ends_with("large-Q8_0.gguf, small-Q8_0.gguf"));
        assert_eq!(chosen(&files, "large-Q8_0.gguf"), "large-Q8_0.gguf");
        assert_eq!(chosen(&files, "UD-Q8_0"), "large-UD-Q8_0.gguf");
    }

    #[test]
    fn a_split_model_needs_every_part() {
        let files = ["Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf", "Q8_0/m.gguf"];
        assert_eq!(chosen(&files, "Q8_0"), files[2]);
        assert_eq!(chosen(&files[..2], "Q8_0"), format!("{} {}", files[1], files[0]));
        assert!(chosen(&files[..1], "Q8_0").contains("m-00001-of-00002.gguf is missing"));
    }
}
