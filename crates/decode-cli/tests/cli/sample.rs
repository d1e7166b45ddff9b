//! `decode sample`, run as a user runs it.

use serde_json::{Value, json};
use token_data::{Chain, Stage};

use crate::common::{Run, decode};

const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../token-data/tests/data");

fn answers(flags: &[&str], requests: &[Value]) -> Run {
    let lines: Vec<_> = requests.iter().map(Value::to_string).collect();
    decode(&[&["sample", "--json", "--input", "-"], flags].concat(), lines.join("\n"))
}

fn from_flags(flags: &[&str]) -> Value {
    let run = decode(&[&["sample", "--json"], flags].concat(), "");
    assert_eq!(run.status, Some(0), "{run:?}");
    run.lines().remove(0)
}

#[test]
fn each_chain_keeps_the_tokens_that_the_reference_libraries_keep() {
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(format!("{VECTORS}/samplers.json")).unwrap()).unwrap();
    // A request cannot replay mirostat's earlier rounds.
    let cases: Vec<_> = cases.into_iter().filter(|case| case["steps"].is_null()).collect();
    let requests = cases.iter().map(|case| {
        let mut logits = case["logits"].clone();
        if logits.is_object() {
            logits["file"] = format!("{VECTORS}/logits.npy").into();
        }
        json!({"id": case["name"], "logits": logits, "history": case["history"], "chain": case["chain"], "draws": 0})
    });
    let run = answers(&[], &requests.collect::<Vec<_>>());
    assert_eq!((run.status, run.lines().len()), (Some(0), 204), "{}", run.stderr);

    for (case, answer) in cases.iter().zip(run.lines()) {
        let expect = &case["expect"];
        assert_eq!(answer["id"], case["name"]);
        assert!(expect["count"].is_null() || answer["count"] == expect["count"], "{answer}");
        let tolerance = expect["tolerance"].as_f64().unwrap_or(1e-4);
        for (rank, want) in expect["top"].as_array().unwrap().iter().enumerate() {
            let (got, want) = (answer["top"][rank][1].as_f64().unwrap(), want[1].as_f64().unwrap());
            assert!((got - want).abs() <= 1e-6 + tolerance * want, "{answer}");
        }
    }
}

#[test]
fn a_seed_gives_the_same_draws_as_in_the_library_and_none_is_committed() {
    let (logits, stages) = ([1.0, 0.5, 0.0, -3.0], [Stage::no_repeat_ngram(1), Stage::top_p(0.9)]);
    let mut chain = Chain::new(stages.clone()).unwrap().seed(7);
    chain.commit(1);
    let zeros = (0..500).filter(|_| chain.sample(&logits).unwrap() == 0).count();

    let request = json!({"logits": logits, "chain": stages, "history": [1], "seed": 7, "draws": 500, "category": "c"});
    let answer = answers(&[], &[request]).lines().remove(0);
    assert_eq!(answer["drawn"], json!([[0, zeros], [2, 500 - zeros]]));
    assert!(answer["ns_per_draw"].as_f64().unwrap() > 0.0 && answer["category"] == "c", "{answer}");
}

#[test]
fn nan_is_skipped_and_infinities_share_the_probability() {
    let answer = answers(&[], &[json!({"logits": ["nan", "inf", 3, "-inf", "inf"]})]).lines().remove(0);
    assert_eq!((&answer["count"], &answer["top"]), (&json!(2), &json!([[1, 0.5], [4, 0.5]])));
    assert_eq!(answer["drawn"][0][1], 1);
}

#[test]
fn each_key_is_a_flag_and_the_key_wins() {
    let chain = r#"[{"type": "no_repeat_ngram", "n": 1}]"#;
    let flags = ["--logits", "-inf,1,2,3", "--chain", chain, "--history", "3,2", "--seed", "1", "--draws", "5"];
    assert_eq!(from_flags(&flags)["drawn"], json!([[1, 5]]));
    let lines =
        answers(&flags, &[json!({"history": [1, 2], "draws": null}), json!({"logits": [0], "draws": 2})]).lines();
    assert_eq!([&lines[0]["drawn"], &lines[1]["drawn"]], [&json!([[3, 5]]), &json!([[0, 2]])]);

    let file = format!("{VECTORS}/logits.npy");
    let by_name = from_flags(&["--logits", &file, "--row", "2"]);
    assert_eq!(by_name["top"], from_flags(&["--logits", &json!({"file": file, "row": 2}).to_string()])["top"]);
    assert_eq!(by_name["count"], 49_152);
}

#[test]
fn text_is_a_chart_after_each_stage() {
    let chain = r#"[{"type": "top_p", "p": 0.4}, {"type": "temp", "t": 0}]"#;
    let run = decode(&["sample", "--logits", "0,0,0,0", "--chain", chain, "--draws", "3"], "");
    let titles: Vec<_> = run.stdout.lines().filter_map(|line| Some(line.split_once(',')?.0)).collect();
    assert_eq!(
        titles,
        ["logits: 4 of 4 tokens", "top_p p=0.4: 2 of 4 tokens", "temp t=0.0: 1 of 4 tokens", "draws: 3"]
    );
    assert!(run.stdout.contains(&format!(" 1   50.00% {}\n", "█".repeat(20))), "{}", run.stdout);
}

#[test]
fn a_bad_request_gets_its_cause_and_the_others_still_run() {
    let file = format!("{VECTORS}/logits.npy");
    let bad = [
        (json!({}), "no `logits`"),
        (json!({"logit": [1]}), r#"did you mean "logits""#),
        (json!({"logits": []}), "empty"),
        (json!({"logits": 5}), "found 5"),
        (json!({"logits": [1, "high"]}), r#"entry 1 is "high""#),
        (json!({"logits": ["-inf", "nan"]}), "no token can be picked"),
        (json!({"logits": {"file": "missing.npy"}}), "cannot read missing.npy"),
        (json!({"logits": {"file": VECTORS}}), "not a regular file"),
        (json!({"logits": {"file": file, "row": 24}}), "no row 24"),
        (json!({"logits": {"file": file, "rows": 1}}), "unknown field `rows`"),
        (json!({"logits": [1], "history": [-1]}), "history[0]"),
        (json!({"logits": [1], "chain": [{"type": "top_p", "p": "nan"}]}), "stage `top_p`: `p` is NaN"),
        (json!({"logits": [1], "draws": 10_000_001}), "over the limit of 10000000"),
        (json!({"logits": vec![0; 200_000], "draws": 5_000_001}), "over the limit of 5000000"),
    ];
    let requests: Vec<_> = bad.iter().map(|(request, _)| request.clone()).chain([json!({"logits": [1]})]).collect();
    let run = answers(&[], &requests);
    let lines = run.lines();
    assert_eq!((run.status, &lines[bad.len()]["count"]), (Some(1), &json!(1)));
    for (index, (_, cause)) in bad.iter().enumerate() {
        let error = lines[index]["error"].as_str().unwrap();
        assert!(error.starts_with(&format!("line {}: ", index + 1)) && error.contains(cause), "{error}");
    }
}

#[test]
fn wrong_usage_ends_with_status_2() {
    for flags in [&[][..], &["--logits", "1", "--row", "0"], &["--logits", "1", "--chain", r#"[{"type": "top"}]"#]] {
        let run = decode(&[&["sample"], flags].concat(), "");
        assert!(run.status == Some(2) && run.stdout.is_empty() && !run.stderr.is_empty(), "{run:?}");
    }
}
