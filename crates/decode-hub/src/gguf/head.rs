//! The trained heads that repositories keep beside their models.

use std::cmp::Reverse;

use super::name::{self, Name, split_folder};
use super::{VARIANT, models};

/// A kind of trained head for drafting. Its GGUF file has a mark in its name, as in `mtp-model-Q8_0.gguf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Head {
    /// Multi-token prediction, marked `mtp-`.
    Mtp,
    /// Marked `dflash-`.
    DFlash,
    /// Marked `eagle3-`.
    Eagle3,
    /// Marked `dspark-`.
    DSpark,
}

impl Head {
    pub(super) fn mark(self) -> &'static str {
        match self {
            Self::Mtp => "mtp-",
            Self::DFlash => "dflash-",
            Self::Eagle3 => "eagle3-",
            Self::DSpark => "dspark-",
        }
    }

    /// As in llama.cpp, a mark counts anywhere in the name, and not in capitals: `model-MTP-Q8_0` is a whole model.
    pub(super) fn of(file: &str) -> Option<Self> {
        let (_, name) = split_folder(file);
        [Self::Mtp, Self::DFlash, Self::Eagle3, Self::DSpark].into_iter().find(|head| name.contains(head.mark()))
    }

    /// The files of the head that suits the file `model` best: the nearest to it in folders, and then in precision.
    ///
    /// A head that is named after another model is taken only from a repository that holds no other model.
    pub(crate) fn choose<'a>(self, files: &'a [String], model: &str, in_one_repository: bool) -> Option<Vec<&'a str>> {
        let model = Name::parse(model)?.stem;
        let (title, quantisation) = (self.title(model), name::quantisation(model).unwrap_or_default());
        let all = models(files);
        let is_only_model = all.keys().all(|stem| Self::of(stem).is_some() || self.title(stem) == title);
        let suits = |stem: &str| {
            Self::of(stem) == Some(self)
                && model.starts_with(split_folder(stem).0)
                && (in_one_repository && is_only_model || self.title(stem) == title)
        };
        let distance = |stem: &str| {
            let own = name::quantisation(stem).unwrap_or_default();
            let bits_apart = name::bits(own).unwrap_or(0).abs_diff(name::bits(quantisation).unwrap_or(0));
            let depth = split_folder(stem).0.len();
            (self.title(stem) != title, Reverse(depth), !own.eq_ignore_ascii_case(quantisation), bits_apart)
        };
        let whole = all.iter().filter(|(stem, _)| suits(stem)).filter_map(|(stem, head)| Some((stem, head.files()?)));
        whole.min_by_key(|(stem, _)| distance(stem)).map(|(_, files)| files)
    }

    /// The words of a file's name that say which model it is.
    fn title(self, stem: &str) -> Vec<String> {
        let name = split_folder(stem).1.to_lowercase().replace(self.mark(), "");
        name::words(&name).filter(|&word| name::bits(word).is_none() && word != VARIANT).map(str::to_owned).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(files: &[&str], in_one_repository: bool) -> Option<String> {
        let all: Vec<_> = files.iter().map(|&file| file.to_owned()).collect();
        Head::Mtp.choose(&all, files[0], in_one_repository).map(|parts| parts.join(" "))
    }

    #[test]
    fn the_nearest_head_wins() {
        let mut files = vec!["a/m-UD-Q4_K_M.gguf", "dflash-m-Q4_K_M.gguf", "b/mtp-m-Q4_K_M.gguf"];
        assert_eq!(head(&files, true), None);
        for nearer in ["mtp-m-BF16.gguf", "mtp-m-Q8_0.gguf", "mtp-m-Q4_0.gguf", "mtp-m-q4_k_m.gguf", "a/mtp-m.gguf"] {
            files.push(nearer);
            assert_eq!(head(&files, true).unwrap(), nearer);
        }
    }

    #[test]
    fn another_models_head_is_not_taken() {
        let files = ["small-Q8_0.gguf", "mtp-large-Q8_0.gguf", "large-Q8_0.gguf"];
        assert_eq!([head(&files, true), head(&files[..2], false)], [None, None]);
        assert_eq!(head(&["tuned-Q8_0.gguf", "mtp-base-Q8_0.gguf"], true).unwrap(), "mtp-base-Q8_0.gguf");
    }
}
