//! `decode simulate`.

use serde_json::json;

use crate::common::decode;

#[test]
fn the_answer_has_the_rates_the_means_and_the_best_length() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("curve.svg");
    let args = ["simulate", "--json", "--nextn", "3", "--accept-rates", "0.5, 0.5", "--verify-cost", "0.125", "--plot"];
    let answer = decode(&[&args[..], &[plot.to_str().unwrap()]].concat(), "").lines().remove(0);
    assert_eq!((&answer["accept_rates"], &answer["expected_tokens_per_step"]), (&json!([0.5, 0.5, 0.0]), &json!(1.75)));
    assert!((answer["tokens_per_step"].as_f64().unwrap() - 1.75).abs() < 0.02);
    assert_eq!((&answer["speedup"][1], &answer["best_nextn"]), (&json!(1.4), &json!(2)));
    assert!(std::fs::read_to_string(plot).unwrap().contains("Best draft length: 2, at 1.40x"));
}

#[test]
fn a_list_from_replay_sets_its_own_length() {
    assert_eq!(decode(&["simulate", "--json", "--accept-rates", "[1.0,1.0]"], "").lines()[0]["tokens_per_step"], 3.0);
    assert!(decode(&["simulate"], "").stdout.contains("0.85,0.3,0,0,0"));
}

#[test]
fn bad_settings_are_wrong_usage() {
    for (args, cause) in [
        (&["--accept-rates", "0.5,1.5", "--nextn", "1"][..], "rate 2"),
        (&["--nextn", "65"], "1 to 64"),
        (&["--steps", "0"], "--steps"),
        (&["--draft-cost", "-1"], "draft cost"),
        (&["--plot", "curve.svg"], "--draft-cost"),
    ] {
        let run = decode(&[&["simulate"], args].concat(), "");
        assert!(run.status == Some(2) && run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
fn the_answers_of_a_run_give_the_rates_and_the_costs() {
    let answer = |stats| json!({"id": 1, "sequences": [{}], "stats": stats}).to_string() + "\n";
    let drafted = |steps: u32, rates| {
        let (decode_ms, draft_ms) = (16 * steps, 2 * steps);
        answer(
            json!({"generated_tokens": 9, "steps": steps, "decode_ms": decode_ms, "draft_ms": draft_ms, "advance_rates": rates}),
        )
    };
    let plain = answer(json!({"generated_tokens": 11, "decode_ms": 100}));
    let run = drafted(10, json!([0.2])) + &drafted(30, json!([0.6, 0.5]));
    let simulate =
        |args: &[&str], input: &str| decode(&[&["simulate", "--json", "--answers", "-"], args].concat(), input);

    let got = simulate(&[], &(run.clone() + &plain)).lines().remove(0);
    assert_eq!(
        (&got["accept_rates"], &got["draft_cost"], &got["verify_cost"]),
        (&json!([0.5, 0.45]), &json!(0.1), &json!(0.2))
    );
    assert!((got["speedup"][1].as_f64().unwrap() - 1.725 / 1.6).abs() < 1e-9);
    let others = simulate(&["--accept-rates", "1,1,1"], &(run.clone() + &plain)).lines().remove(0);
    assert_eq!((&others["best_nextn"], &others["draft_cost"]), (&json!(3), &json!(0.1)));

    for (input, cause) in
        [(run, "--draft none"), (plain.clone(), "no answer that had a guess"), (plain + "{}", "line 2")]
    {
        let failed = simulate(&[], &input);
        assert!(failed.status != Some(0) && failed.stderr.contains(cause), "{failed:?}");
    }
}
