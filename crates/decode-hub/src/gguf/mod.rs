//! Which of a repository's GGUF files a quantisation's name means.

mod head;
mod name;

use std::collections::{BTreeMap, BTreeSet};

pub use self::head::Head;
pub(crate) use self::name::first_part;
use self::name::{Name, holds};
use crate::files;
use crate::{Error, Result};

/// Marks a variant that some repositories hold beside the plain file of the same quantisation.
const VARIANT: &str = "ud";

/// One model's files.
#[derive(Default)]
struct Model<'a> {
    whole: Option<&'a str>,
    parts: BTreeSet<&'a str>,
    part_count: usize,
}

impl<'a> Model<'a> {
    /// In order, unless a part is missing.
    fn files(&self) -> Option<Vec<&'a str>> {
        let parts = || (self.parts.len() == self.part_count).then(|| self.parts.iter().copied().collect());
        self.whole.map(|file| vec![file]).or_else(parts)
    }
}

/// The files of the quantisation `wanted`, in order. It can also be any longer part of their name.
pub(crate) fn choose<'a>(id: &str, files: &'a [String], wanted: &str) -> Result<Vec<&'a str>> {
    let models = models(files);
    let tag = Name::parse(wanted).map_or(wanted, |name| name.stem);
    let mut found: Vec<_> = models.iter().collect();
    // A head is never taken for a model, unless the repository holds nothing but heads.
    narrow(&mut found, |(stem, _)| Head::of(stem) == Head::of(tag));
    let short_tag = Head::of(tag).and_then(|head| tag.strip_prefix(head.mark()));
    found.retain(|(stem, _)| {
        holds(stem, tag) || short_tag.is_some_and(|tag| Head::of(stem).is_some() && holds(stem, tag))
    });
    narrow(&mut found, |(stem, _)| stem.eq_ignore_ascii_case(tag));
    narrow(&mut found, |(stem, _)| !holds(stem, VARIANT));

    let (model, wanted) = (id.to_owned(), wanted.to_owned());
    match found[..] {
        [] => Err(Error::NoSuchQuantization { model, wanted, available: available(files) }),
        [(stem, one)] => one.files().ok_or_else(|| {
            let name = |part| name::of_part(stem, part, one.part_count);
            let missing = (1..=one.part_count).map(name).find(|name| !one.parts.contains(name.as_str()));
            let path = format!("{id}/{}", missing.unwrap_or_default()).into();
            decode_files::Error::MissingPart { path, count: one.part_count }.into()
        }),
        _ => {
            let files = found.iter().map(|(stem, _)| format!("{stem}.gguf")).collect();
            Err(Error::AmbiguousQuantization { model, wanted, files })
        }
    }
}

/// The names of the quantisations among `files`.
pub(crate) fn available(files: &[String]) -> Vec<String> {
    let mut stems: Vec<_> = models(files).into_keys().collect();
    narrow(&mut stems, |stem| Head::of(stem).is_none());
    let names = stems.into_iter().map(|stem| name::quantisation(stem).unwrap_or(stem));
    names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}

/// Those of some of a repository's files that `wanted` can mean when the others are not known. A variant or a head must
/// be named as one, since a plain model may be among the others.
pub(crate) fn unmistakable(mut files: Vec<String>, wanted: &str) -> Vec<String> {
    files.retain(|file| Head::of(file) == Head::of(wanted) && (holds(wanted, VARIANT) || !holds(file, VARIANT)));
    files
}

/// Keeps the preferred items, if there are any.
fn narrow<T>(items: &mut Vec<T>, is_preferred: impl Fn(&T) -> bool) {
    if items.iter().any(&is_preferred) {
        items.retain(is_preferred);
    }
}

/// The models by their files' stem.
fn models(files: &[String]) -> BTreeMap<&str, Model<'_>> {
    let mut models = BTreeMap::<_, Model<'_>>::new();
    for file in files.iter().filter(|file| files::is_inner_path(file)) {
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
    let last = name::split_folder(stem).1.to_lowercase();
    last.contains("mmproj") || last.starts_with("imatrix") || last.ends_with("imatrix")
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
    fn a_head_is_chosen_only_by_its_own_name() {
        for mark in ["mtp-", "dflash-", "eagle3-", "dspark-"] {
            let heads = [format!("{mark}m-Q8_0.gguf"), format!("{mark}m-BF16.gguf")];
            let files = ["m-MTP-Q8_0.gguf", &heads[0], &heads[1]];
            assert_eq!(chosen(&files, "Q8_0"), files[0]);
            assert!(chosen(&files, "BF16").ends_with("it has Q8_0"));
            assert_eq!(chosen(&files, &format!("{mark}Q8_0")), heads[0]);
            assert_eq!(chosen(&files, &heads[1]), heads[1]);
            assert_eq!(chosen(&files[1..], "BF16"), heads[1]);
            assert!(chosen(&files[..1], &format!("{mark}F16")).contains("no GGUF file"));
        }
    }

    #[test]
    fn a_split_model_needs_every_part() {
        let files = ["Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf", "Q8_0/m.gguf"];
        assert_eq!(chosen(&files, "Q8_0"), files[2]);
        assert_eq!(chosen(&files[..2], "Q8_0"), format!("{} {}", files[1], files[0]));
        assert!(chosen(&files[..1], "Q8_0").contains("m-00001-of-00002.gguf is missing"));
    }
}
