//! The Spec-Bench questions, by task: the recycling drafter against n-grams alone, and against plain decoding.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Target::{AtLeast, AtMost};
use super::{MODEL, Outcome, RATE, Row, binary};
use crate::shell::{self, command};

const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// Each fixed draft size, with the gain over n-grams that it should show.
const DRAFT_SIZES: [(usize, f64); 2] = [(7, 1.1), (31, 1.2)];
const SPEED_OVER_NGRAMS: f64 = 1.05;
const SPEED_OVER_PLAIN: f64 = 1.2;
const DRAFTING_SHARE: f64 = 0.02;

/// The lines of `spec_bench`, one for each question and mode.
struct Answers(Vec<Value>);

impl Answers {
    fn run(questions: &Path, model: &str, modes: &str) -> Result<Self> {
        let questions = File::open(questions).with_context(|| questions.display().to_string())?;
        let answers = shell::read_json(command(binary("spec_bench"), &format!("{model} {modes}")).stdin(questions))?;
        ensure!(!answers.is_empty(), "the file has no questions");
        Ok(Self(answers))
    }

    /// Each task, and then `None` for all of them.
    fn tasks(&self) -> Vec<Option<&str>> {
        let named: BTreeSet<_> = self.0.iter().filter_map(|answer| answer["task"].as_str()).collect();
        named.into_iter().map(Some).chain([None]).collect()
    }

    fn of(&self, mode: &str, task: Option<&str>) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |answer| answer["mode"] == mode && task.is_none_or(|task| answer["task"] == task))
    }

    /// The total of one figure over the total of another.
    fn ratio(&self, mode: &str, task: Option<&str>, [above, below]: [&str; 2]) -> f64 {
        let sum = |key| self.of(mode, task).filter_map(|answer| answer[key].as_f64()).sum::<f64>();
        sum(above) / sum(below)
    }

    fn check_same_tokens(&self, mode: &str, other: &str) -> Result<()> {
        for (ours, theirs) in self.of(mode, None).zip(self.of(other, None)) {
            let question = &ours["question"];
            ensure!(ours["token_ids"] == theirs["token_ids"], "{mode} and {other} differ on question {question}");
        }
        Ok(())
    }
}

pub(super) fn run(questions: Option<&Path>) -> Result<Outcome> {
    let Some(questions) = questions else {
        return Ok(Err("pass --questions with a JSON Lines file of `prompt` and `category`".into()));
    };
    let mut rows = tokens_per_step(questions)?;
    rows.extend(speeds(questions)?);
    Ok(Ok(rows))
}

fn tokens_per_step(questions: &Path) -> Result<Vec<Row>> {
    let modes = DRAFT_SIZES.map(|(size, _)| format!("recycle:{size} ngram:{size}"));
    let answers = Answers::run(questions, SMALL_MODEL, &modes.join(" "))?;
    let mut rows = Vec::new();
    for (size, gain) in DRAFT_SIZES {
        let (recycle, ngram) = (format!("recycle:{size}"), format!("ngram:{size}"));
        answers.check_same_tokens(&recycle, &ngram)?;
        for task in answers.tasks() {
            let name = format!("135M, {size} nodes, {}", task.unwrap_or("all tasks"));
            let per_step = |mode| answers.ratio(mode, task, ["tokens", "steps"]);
            let target = AtLeast(if task.is_none() { gain } else { 1.0 });
            rows.push(Row::new(name, "tokens/step", per_step(&recycle), ("`ngram`", per_step(&ngram)), target));
        }
    }
    Ok(rows)
}

fn speeds(questions: &Path) -> Result<Vec<Row>> {
    let answers = Answers::run(questions, MODEL, "recycle ngram none recycle@0.8 ngram@0.8")?;
    answers.check_same_tokens("recycle", "none")?;
    answers.check_same_tokens("recycle@0.8", "ngram@0.8")?;
    let mut rows = Vec::new();
    // Sampling adds microseconds to a plain step, so one run of plain decoding serves for both.
    for (label, suffix, gains) in
        [("greedy", "", [SPEED_OVER_NGRAMS, SPEED_OVER_PLAIN]), ("temperature 0.8", "@0.8", [1.0, 1.0])]
    {
        for task in answers.tasks() {
            let name = format!("360M, {label}, {}", task.unwrap_or("all tasks"));
            let rate = |mode: &str| answers.ratio(mode, task, ["tokens", "seconds"]);
            let (ours, ngram) = (rate(&format!("recycle{suffix}")), rate(&format!("ngram{suffix}")));
            let over_ngrams = AtLeast(if task.is_none() { gains[0] } else { 1.0 });
            rows.push(Row::new(&name, RATE, ours, ("`ngram`", ngram), over_ngrams));
            rows.push(Row::new(&name, RATE, ours, ("plain decoding", rate("none")), AtLeast(gains[1])));
        }
    }
    let per_step = |key| 1e3 * answers.ratio("recycle", None, [key, "steps"]);
    let (drafting, whole) = (per_step("drafting_seconds"), ("the whole step", per_step("seconds")));
    rows.push(Row::new("360M, drafting and learning", "ms", drafting, whole, AtMost(DRAFTING_SHARE)));
    Ok(rows)
}
