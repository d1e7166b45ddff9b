//! `decode replay`, on made-up records.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::common::{decode, simulated_tokens_per_step};

fn record(prompt: impl IntoIterator<Item = u32>, output: impl IntoIterator<Item = u32>) -> String {
    let (prompt, output) = (Vec::from_iter(prompt), Vec::from_iter(output));
    format!("{}\n", json!({"id": "r", "category": "made-up", "prompt_ids": prompt, "output_ids": output}))
}

fn replay(flags: &[&str], records: &str) -> Value {
    let run = decode(&[&["replay", "--json", "-"], flags].concat(), records);
    assert_eq!(run.status, Some(0), "{run:?}");
    run.lines().remove(0)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// Thirty answers that share passages, with a different token here and there.
fn traffic() -> String {
    let answer =
        |n: u32| (0..60).map(move |i| if (i * i + n).is_multiple_of(7) { 100 + (n + i) % 5 } else { i + n % 3 });
    (0..30).map(|n| record([500 + n], answer(n))).collect()
}

#[test]
fn a_step_gains_its_accepted_guesses_and_one_more_token() {
    // The first answer is new: 20 steps. In the second, each step gains four guesses and one more token.
    let answer = replay(&["--budget", "4", "--chain"], &record([1, 2], 10..30).repeat(2));
    assert_eq!((&answer["file"], &answer["steps"], &answer["stored_tokens"]), (&json!("-"), &json!(24), &json!(44)));
    assert_eq!((number(&answer["tokens_per_step"]), number(&answer["nodes_per_step"])), (40.0 / 24.0, 16.0 / 24.0));
    assert_eq!(answer["advance_rates"], json!([4.0 / 24.0, 1.0, 1.0, 1.0]));
    for cost in ["query_us_mean", "query_us_p99", "insert_ns_per_token"] {
        assert!(number(&answer[cost]) > 0.0, "{cost}");
    }
}

#[test]
fn the_drafter_sees_no_later_token() {
    let answer = replay(&[], &(record([], 0..50) + &record(50..60, 60..90) + &record([95], [])));
    assert_eq!((&answer["steps"], &answer["records"], &answer["calibration"]), (&json!(80), &json!(3), &json!([])));
}

#[test]
fn advance_rates_give_simulate_the_same_tokens_per_step() {
    let answer = replay(&["--budget", "8"], &traffic());
    let measured = number(&answer["tokens_per_step"]);
    assert!(measured > 2.0);
    assert!((simulated_tokens_per_step(&answer["advance_rates"]) - measured).abs() < 1e-9);
}

#[test]
fn a_run_without_guesses_is_simulated_as_one_token_a_step() {
    let answer = replay(&["--budget", "0"], &traffic());
    assert_eq!((&answer["advance_rates"], &answer["tokens_per_step"]), (&json!([]), &json!(1.0)));
    assert_eq!(simulated_tokens_per_step(&answer["advance_rates"]), 1.0);
}

#[test]
fn calibration_counts_right_and_wrong_guesses() {
    // 11 and 12 are guessed and right, and 13 is wrong. Of the next guesses, only the depth of the answer is judged.
    let answer = replay(&["--budget", "3", "--chain"], &record((10..20).chain([10]), [11, 12, 17, 18]));
    let bins = answer["calibration"].as_array().unwrap();
    let nodes: f64 = bins.iter().map(|bin| number(&bin["nodes"])).sum();
    let accepted: f64 = bins.iter().map(|bin| number(&bin["nodes"]) * number(&bin["accepted"])).sum();
    assert_eq!((nodes, accepted.round()), (4.0, 3.0));
    assert!(bins.iter().all(|bin| (number(&bin["from"])..=number(&bin["to"])).contains(&number(&bin["mean_score"]))));
}

#[test]
fn memory_is_that_of_a_cache_with_the_same_text() {
    let cache = ngram_cache::DraftCache::default();
    cache.insert(&Vec::from_iter(0..1000));
    let answer = replay(&[], &record(0..400, 400..1000));
    assert_eq!(number(&answer["bytes_per_stored_token"]), cache.bytes() as f64 / 1000.0);
    let bounded = replay(&["--max-bytes", "20000"], &record(0..400, 400..1000));
    assert!(number(&bounded["resident_bytes"]) <= 20_000.0 && number(&bounded["stored_tokens"]) < 1000.0);
}

#[test]
fn the_budget_and_the_least_score_bound_a_drafts_size() {
    let nodes = |flags: &[&str]| number(&replay(flags, &traffic())["nodes_per_step"]);
    assert_eq!(nodes(&["--budget", "0"]), 0.0);
    assert!(nodes(&["--min-score", "0.5"]) < nodes(&[]) && nodes(&[]) < nodes(&["--budget", "1024"]));
}

#[test]
fn each_file_starts_with_an_empty_cache_and_a_missing_one_stops_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.jsonl", "missing.jsonl", "b.jsonl.gz"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&paths[0], traffic()).unwrap();
    let mut gzip = GzEncoder::new(std::fs::File::create(&paths[2]).unwrap(), Default::default());
    gzip.write_all(traffic().as_bytes()).unwrap();
    gzip.finish().unwrap();
    let run = decode(&["replay", "--json", &paths[0], &paths[1], &paths[2]], "");
    let lines = run.lines();
    assert_eq!((run.status, &lines[0]["file"], &lines[2]["file"]), (Some(1), &json!(paths[0]), &json!(paths[2])));
    assert!(lines[1]["error"].as_str().unwrap().contains("missing.jsonl"));
    assert_eq!(lines[0]["steps"], lines[2]["steps"]);
}

#[test]
fn a_bad_line_is_named_and_the_others_run() {
    let bad = [
        ("{\"prompt_ids\": [1]", "invalid JSON"),
        ("{\"prompt_ids\": [1]}", "output_ids is missing"),
        ("{\"prompt_ids\": [1], \"outputs_ids\": [2]}", "did you mean \"output_ids\""),
        ("{\"prompt_ids\": [1, -1], \"output_ids\": [2]}", "prompt_ids[1]"),
        ("{\"prompt_ids\": [1], \"output_ids\": [4294967296]}", "output_ids[0]"),
    ];
    let run = decode(&["replay", "--json", "-"], bad.map(|(line, _)| line).join("\n") + "\n" + &record([1], [2, 3]));
    let lines = run.lines();
    for (number, (line, (_, cause))) in (1..).zip(lines.iter().zip(bad)) {
        assert!(line["line"] == number && line["error"].as_str().unwrap().contains(cause), "{line}");
    }
    assert_eq!((run.status, &lines[5]["steps"]), (Some(1), &json!(2)));
}

#[test]
fn a_file_with_nothing_to_measure_is_an_error() {
    for records in [String::new(), record([1, 2], [])] {
        let run = decode(&["replay", "-"], records);
        assert!(run.status == Some(1) && run.stderr.contains("no record with output tokens"), "{run:?}");
    }
}

#[test]
fn wrong_usage_names_the_limit() {
    let cases = [
        ("--budget", "1025", "1024"),
        ("--budget", "-1", "1024"),
        ("--min-score", "nan", "0 to 1"),
        ("--max-bytes", "5", "16384"),
    ];
    for (flag, value, limit) in cases {
        let run = decode(&["replay", "-", flag, value], traffic());
        assert!(run.status == Some(2) && run.stderr.contains(limit) && run.stdout.is_empty(), "{run:?}");
    }
}

#[test]
fn the_text_answer_has_the_figures_of_the_json_answer() {
    let text = decode(&["replay", "-"], traffic()).stdout;
    let expected = format!("tokens per step  {:.3}\n", number(&replay(&[], &traffic())["tokens_per_step"]));
    assert!(text.contains(&expected) && text.contains("0.7 to 0.8"), "{text}");
}
