//! The Spec-Bench questions, by task: the recycling drafter against n-grams alone, and against plain decoding.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Target::{AtLeast, AtMost};
use super::{MODEL, Outcome, RATE, Row, binary};
use crate::shell::{self, command};

pub(super) const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// Each fixed draft size, with the gain over n-grams that it should show.
const DRAFT_SIZES: [(usize, f64); 2] = [(7, 1.1), (31, 1.2)];
const DRAFTING_SHARE: f64 = 0.02;
const NO_QUESTIONS: &str = "pass --questions with a JSON Lines file of `prompt` and `category`";

/// The modes of `spec_bench` whose speeds are compared, and the gains that recycling should show over the other two.
struct Comparison {
    label: &'static str,
    recycle: &'static str,
    ngram: &'static str,
    plain: &'static str,
    over_ngrams: f64,
    over_plain: f64,
}

const GREEDY: Comparison = Comparison {
    label: "greedy",
    recycle: "recycle",
    ngram: "ngram",
    plain: "none",
    over_ngrams: 1.05,
    over_plain: 1.2,
};
/// A plain step takes the same time whatever the tokens are, so a few of them give its speed.
const SAMPLED: Comparison = Comparison {
    label: "temperature 0.8",
    recycle: "recycle@0.8",
    ngram: "ngram@0.8",
    plain: "none@0.8/12",
    over_ngrams: 1.0,
    over_plain: 1.0,
};

/// The lines of `spec_bench`, one for each question and mode.
pub(super) struct Answers(Vec<Value>);

impl Answers {
    pub(super) fn run(questions: &Path, (model, head): (&str, Option<&Path>), modes: &str) -> Result<Self> {
        let questions = File::open(questions).with_context(|| questions.display().to_string())?;
        let mut bench = command(binary("spec_bench"), model);
        if let Some(head) = head {
            bench.arg("--head").arg(head);
        }
        let answers = shell::read_json(bench.args(modes.split(' ')).stdin(questions))?;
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
    pub(super) fn ratio(&self, mode: &str, task: Option<&str>, [above, below]: [&str; 2]) -> f64 {
        let sum = |key| self.of(mode, task).filter_map(|answer| answer[key].as_f64()).sum::<f64>();
        sum(above) / sum(below)
    }

    /// Fails unless each answer of `mode` starts with that of `other`, which may have been cut short.
    pub(super) fn check_same_tokens(&self, mode: &str, other: &str) -> Result<()> {
        let tokens = |answer: &Value| serde_json::from_value::<Vec<u32>>(answer["token_ids"].clone());
        for (ours, theirs) in self.of(mode, None).zip(self.of(other, None)) {
            let question = &ours["question"];
            ensure!(tokens(ours)?.starts_with(&tokens(theirs)?), "{mode} and {other} differ on question {question}");
        }
        Ok(())
    }
}

pub(super) fn greedy(questions: Option<&Path>) -> Result<Outcome> {
    let Some(questions) = questions else { return Ok(Err(NO_QUESTIONS.into())) };
    let mut rows = tokens_per_step(questions)?;
    rows.extend(speeds(questions, &GREEDY)?);
    Ok(Ok(rows))
}

pub(super) fn sampled(questions: Option<&Path>) -> Result<Outcome> {
    let Some(questions) = questions else { return Ok(Err(NO_QUESTIONS.into())) };
    Ok(Ok(speeds(questions, &SAMPLED)?))
}

fn tokens_per_step(questions: &Path) -> Result<Vec<Row>> {
    let modes = DRAFT_SIZES.map(|(size, _)| format!("recycle:{size} ngram:{size}"));
    let answers = Answers::run(questions, (SMALL_MODEL, None), &modes.join(" "))?;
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

fn speeds(questions: &Path, comparison: &Comparison) -> Result<Vec<Row>> {
    let &Comparison { label, recycle, ngram, plain, over_ngrams, over_plain } = comparison;
    // The order is reversed for every other question, so the two drafters go first equally often.
    let answers = Answers::run(questions, (MODEL, None), &format!("{recycle} {plain} {ngram}"))?;
    answers.check_same_tokens(recycle, ngram)?;
    answers.check_same_tokens(recycle, plain)?;
    let mut rows = Vec::new();
    for task in answers.tasks() {
        let name = format!("360M, {label}, {}", task.unwrap_or("all tasks"));
        let rate = |mode| answers.ratio(mode, task, ["tokens", "seconds"]);
        let over_ngrams = AtLeast(if task.is_none() { over_ngrams } else { 1.0 });
        rows.push(Row::new(&name, RATE, rate(recycle), ("`ngram`", rate(ngram)), over_ngrams));
        rows.push(Row::new(&name, RATE, rate(recycle), ("plain decoding", rate(plain)), AtLeast(over_plain)));
    }
    let per_step = |mode, key| answers.ratio(mode, None, [key, "steps"]);
    let (ours, theirs) = (per_step(recycle, "tokens"), ("`ngram`", per_step(ngram, "tokens")));
    rows.push(Row::new(format!("360M, {label}, all tasks"), "tokens/step", ours, theirs, AtLeast(1.0)));
    let drafting = 1e3 * per_step(recycle, "drafting_seconds");
    let whole = ("the whole step", 1e3 * per_step(recycle, "seconds"));
    rows.push(Row::new("360M, drafting and learning", "ms", drafting, whole, AtMost(DRAFTING_SHARE)));
    Ok(rows)
}
