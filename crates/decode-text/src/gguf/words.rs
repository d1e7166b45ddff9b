//! Pre-tokenizers, which cut a text into the words that BPE works within. A file only names its kind.

use decode_files::{FileError, Object};
use regex::Regex;

use crate::{Error, Result};

/// Ends a pattern in place of the models' `\s+(?!\S)|\s+`. [`Step::split`] does the looking ahead, so that no text can
/// make a search backtrack.
macro_rules! or_spaces {
    ($($part:expr),+) => {
        concat!($($part),+, r"|(?<spaces>\s+)")
    };
}

macro_rules! contraction {
    () => {
        "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"
    };
}

/// The pattern of GPT-4 and its many heirs, which differ in how they take digits.
macro_rules! with_digits {
    ($digits:literal) => {
        or_spaces!(contraction!(), r"|[^\r\n\p{L}\p{N}]?\p{L}+|", $digits, r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+")
    };
}

/// Words that end before a capital. llama.cpp knows the case of ASCII letters only, and takes any other for both.
macro_rules! by_case {
    ($ending:expr, $digits:literal) => {
        or_spaces!(
            r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}--a-z]*[\p{L}\p{M}--A-Z]+",
            $ending,
            r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}--a-z]+[\p{L}\p{M}--A-Z]*",
            $ending,
            "|",
            $digits,
            r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+"
        )
    };
}

const GPT2: &str = or_spaces!(r"'(?:[stmd]|[rv]e|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+");
const LLAMA3: &str = with_digits!(r"\p{N}{1,3}");
const QWEN2: &str = with_digits!(r"\p{N}");
const MINICPM5: &str = with_digits!(r"\p{N}+");
const TEKKEN: &str = by_case!("", r"\p{N}");
const TEKKEN_NUM3: &str = by_case!("", r"(?<number>\p{N}+)");
const GPT4O: &str = by_case!(concat!("(?:", contraction!(), ")?"), r"\p{N}{1,3}");
const QWEN35: &str =
    or_spaces!(contraction!(), r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+");
const SEED_CODER: &str = or_spaces!(contraction!(), r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s*[\r\n]+");
const DEEPSEEK3: &str =
    or_spaces!(r"[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+");
const BLOOM: &str = r" ?[^(\s|.,!?…。，、।۔،)]+";
const DEEPSEEK_CJK: &str = r"[\u{800}-\u{9fa5}\u{ac00}-\u{d7ff}--\s]+";
const HAN_AND_KANA: &str = r"[\u{4e00}-\u{9fa5}\u{3040}-\u{30ff}]+";
const DEEPSEEK_PUNCTUATION: &str = r"\s?[!-/:-\~！-／：-～‘-‟、。]+";
/// The letters that have a case, but for some small alphabets and the mathematical ones.
const DEEPSEEK_LETTERS: &str = concat!(
    r"\s?[\p{Lu}\p{Ll}\p{Lt}\u{295}--[\u{560}-\u{588}\u{10c7}-\u{10ff}\u{1c80}-\u{1c8f}\u{2d00}-\u{2d2f}",
    r"\u{a790}-\u{ab6f}\u{10570}-\u{105bf}\u{10d40}-\u{10d8f}\u{16e40}-\u{1dfff}]]+"
);

/// The patterns of a kind, each of which cuts the pieces of the one before.
fn patterns(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "gpt-2" | "phi-2" | "gigachat" | "a.x-4.0" | "mellum" | "exaone4" | "mpt" | "olmo" | "jais" | "trillion"
        | "granite-docling" => &[GPT2],
        "smollm" | "starcoder" | "refact" | "command-r" | "codeshell" | "exaone" | "minerva-7b" | "mellum2" => {
            &[r"\p{N}", GPT2]
        }
        "llama3" | "llama-v3" | "llama-bpe" | "falcon3" | "falcon-h1" | "midm-2.0" | "lfm2" | "dbrx" | "smaug-bpe"
        | "chatglm-bpe" | "glm4" | "glm5" => &[LLAMA3],
        "qwen2" | "deepseek-r1-qwen" | "kormo" | "f2llmv2" | "domyn-edge" | "megrez" | "stablelm2" | "hunyuan"
        | "solar-open" | "grok-2" | "bailingmoe" | "bailingmoe2" | "llada-moe" => &[QWEN2],
        "qwen35" => &[QWEN35],
        "minicpm5" => &[r"\p{N}{1,3}", MINICPM5],
        "seed-coder" => &[SEED_CODER],
        "tekken" | "pixtral" => &[TEKKEN],
        "tekken-num3" => &[TEKKEN_NUM3],
        "gpt-4o" | "llama4" | "kanana2" | "talkie" | "minimax-m2" => &[GPT4O],
        "deepseek-llm" => &[r"[\r\n]", DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, r"\s+$", DEEPSEEK_CJK, r"\p{N}+"],
        "deepseek-coder" => &[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_CJK, r"\p{N}"],
        "deepseek-v3" | "hunyuan-dense" | "joyai-llm" => &[r"\p{N}{1,3}", HAN_AND_KANA, DEEPSEEK3],
        "falcon" => &[r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"],
        "default" => &[r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}"],
        "bloom" | "poro-chat" | "gpt3-finnish" => &[BLOOM],
        "viking" => &[BLOOM, r"\p{N}"],
        _ => return None,
    })
}

pub(super) struct PreTokenizer {
    steps: Vec<Step>,
    /// A word that is a token stays whole, even if the merges would not make it.
    pub(super) prefers_whole_words: bool,
    /// Whether a prompt starts with BOS, if the file does not say.
    pub(super) adds_bos: bool,
}

impl PreTokenizer {
    pub(super) fn read(keys: &Object) -> Result<Self> {
        const KEY: &str = "tokenizer.ggml.pre";
        let kind = keys.get::<String>(KEY)?.filter(|kind| !kind.is_empty());
        let kind =
            kind.ok_or_else(|| Error::needs_llama_cpp(format!("a pre-tokenizer that it does not name (`{KEY}`)")))?;
        let patterns =
            patterns(&kind).ok_or_else(|| Error::needs_llama_cpp(format!("the pre-tokenizer `{kind}` (`{KEY}`)")))?;
        let adds_bos = matches!(
            kind.as_str(),
            "llama3"
                | "llama-v3"
                | "llama-bpe"
                | "falcon3"
                | "falcon-h1"
                | "midm-2.0"
                | "lfm2"
                | "tekken"
                | "tekken-num3"
                | "pixtral"
        );
        Ok(Self {
            steps: patterns.iter().map(|pattern| Step::new(pattern)).collect(),
            prefers_whole_words: adds_bos || matches!(kind.as_str(), "glm4" | "glm5" | "minicpm5"),
            adds_bos,
        })
    }

    pub(super) fn split<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mut words = vec![text];
        for step in &self.steps {
            for piece in std::mem::take(&mut words) {
                step.split(piece, &mut words);
            }
        }
        words
    }
}

struct Step(Regex);

impl Step {
    fn new(pattern: &str) -> Self {
        // llama.cpp's tables are those of Unicode 15.1, so a newer letter is no letter to it.
        let mut pattern = pattern.to_owned();
        for class in [r"\p{L}", r"\p{M}", r"\p{N}", r"\p{P}", r"\p{S}"] {
            pattern = pattern.replace(class, &format!(r"[{class}&&\p{{age=15.1}}]"));
        }
        Self(Regex::new(&pattern).expect("the patterns are constants, and each is tested"))
    }

    /// Adds the matches, and the text between them.
    fn split<'a>(&self, text: &'a str, words: &mut Vec<&'a str>) {
        let mut done = 0;
        while let Some(found) = self.0.find_at(text, done) {
            let mut word = found.as_str();
            // A run of spaces leaves its last to the word that follows.
            if let Some((last @ 1.., _)) = word.char_indices().next_back()
                && found.end() < text.len()
                && word.trim_start().is_empty()
                && self.0.captures_at(text, found.start()).is_some_and(|groups| groups.name("spaces").is_some())
            {
                word = &word[..last];
            }
            if done < found.start() {
                words.push(&text[done..found.start()]);
            }
            if word.starts_with(char::is_numeric) && self.0.capture_names().any(|name| name == Some("number")) {
                push_thousands(word, words);
            } else {
                words.push(word);
            }
            done = found.start() + word.len();
        }
        if done < text.len() {
            words.push(&text[done..]);
        }
    }
}

/// Cuts a number into groups of three digits, counted from its end.
fn push_thousands<'a>(number: &'a str, words: &mut Vec<&'a str>) {
    let (first, mut rest) = (words.len(), number);
    while let Some((start @ 1.., _)) = rest.char_indices().nth_back(2) {
        words.push(&rest[start..]);
        rest = &rest[..start];
    }
    words.push(rest);
    words[first..].reverse();
}
