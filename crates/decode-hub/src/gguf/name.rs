//! What the name of a GGUF file says.

use std::path::{Path, PathBuf};

use crate::Result;

/// What sets a quantisation's name apart in a file's. `_` does not, or `Q4_K` would mean `Q4_K_M` too.
const SEPARATORS: [char; 4] = ['-', '.', '/', ' '];

/// `STEM.gguf`, or `STEM-00001-of-00003.gguf`.
pub(super) struct Name<'a> {
    pub(super) stem: &'a str,
    pub(super) part_count: Option<usize>,
}

impl<'a> Name<'a> {
    pub(super) fn parse(file: &'a str) -> Option<Self> {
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

/// The file of a split model's part, from 1.
pub(super) fn of_part(stem: &str, part: usize, count: usize) -> String {
    format!("{stem}-{part:05}-of-{count:05}.gguf")
}

/// The first part of the model that `path` is a part of, as llama.cpp opens no other. A whole model is its own.
pub(crate) fn first_part(path: &Path) -> Result<PathBuf> {
    let name = path.file_name().and_then(|name| Name::parse(name.to_str()?));
    let Some(Name { stem, part_count: Some(count @ 2..) }) = name else { return Ok(path.to_owned()) };
    let first = path.with_file_name(of_part(stem, 1, count));
    if first.is_file() { Ok(first) } else { Err(decode_files::Error::MissingPart { path: first, count }.into()) }
}

/// Whether `tag` is one or more whole words of `stem`, in capitals or not.
pub(super) fn holds(stem: &str, tag: &str) -> bool {
    let between_dashes = |name: &str| format!("-{}-", name.to_lowercase().replace(SEPARATORS, "-"));
    let stem = between_dashes(stem);
    // Some names do join the quantisation on with `_`, as in `model_q8_0`.
    stem.contains(&between_dashes(tag)) || tag.contains('_') && stem.ends_with(&format!("_{}-", tag.to_lowercase()))
}

pub(super) fn words(stem: &str) -> impl DoubleEndedIterator<Item = &str> {
    stem.split(SEPARATORS)
}

/// The word that names a type of number, such as `Q4_K_M`.
pub(super) fn quantisation(stem: &str) -> Option<&str> {
    words(stem).rfind(|word| bits(word).is_some())
}

/// About how many bits a number has in the type that `word` names.
pub(super) fn bits(word: &str) -> Option<u32> {
    let word = word.to_lowercase();
    let number = |start| word.strip_prefix(start)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    ["q", "iq", "tq", "f", "fp", "bf", "mxfp", "nvfp"].into_iter().find_map(number)
}

/// A file's folder, with its last slash, and the rest.
pub(super) fn split_folder(file: &str) -> (&str, &str) {
    file.split_at(file.rfind('/').map_or(0, |slash| slash + 1))
}
