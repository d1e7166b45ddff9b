//! Files as people save them, and in bulk.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use super::{answers, generate, lines, sequences, tiny};
use crate::common::command;

/// The same text as editors, Windows and PowerShell save it.
fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        format!("\n{text}\n\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        gzip.finish().unwrap(),
    ]
}

#[test]
fn requests_read_the_same_however_they_are_saved() {
    let requests = [json!({"prompt": "café ], {\"x\\", "stop": ["}"]}), json!({"prompt": "雨 🦀", "id": "b"})];
    let clean = sequences(&answers(&["-n", "4"], &requests));
    let layouts = [
        lines(&requests),
        lines(&requests).replace('\n', "\n \n"),
        lines(&requests).replace('\n', "\r"),
        format!("{}\n\u{FEFF}{}\n", requests[0], requests[1]),
        format!("{}\n", json!(requests)),
        format!("{:#}\n", json!(requests)),
        format!("{:#}\n{:#}\n", requests[0], requests[1]),
    ];
    for file in layouts.iter().flat_map(|layout| saved_forms(layout)) {
        let run = generate(&["-n", "4", "--json", "--input", "-"], &file);
        assert_eq!(sequences(&run.lines()), clean, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn prompts_and_grammars_read_the_same_however_they_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    for (inline, from_file, text, rest) in [
        ("--prompt", "--prompt-file", "café\nrain", "--no-chat"),
        ("--json-schema", "--json-schema", "{\n\"enum\": [\"é\"]\n}", "rain"),
        ("--lark", "--lark", "start: A A\nA: \"é\"", "rain"),
    ] {
        let clean = sequences(&generate(&[inline, text, rest, "-n", "9", "--json"], "").lines());
        for file in saved_forms(&format!("{text}\n")) {
            std::fs::write(&path, file).unwrap();
            let run = generate(&[from_file, path.to_str().unwrap(), rest, "-n", "9", "--json"], "");
            assert_eq!(sequences(&run.lines()), clean, "{run:?}");
        }
    }
}

#[test]
fn an_empty_file_for_a_flag_is_called_empty() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for flag in ["--json-schema", "--tools", "--generation-config"] {
        let run = generate(&["rain", flag, file.path().to_str().unwrap()], "");
        assert!(run.status == Some(2) && run.stderr.contains("the file is empty"), "{run:?}");
    }
}

#[test]
fn a_broken_line_costs_only_itself() {
    let long = format!("{{\"prompt\": \"{}\"}}", "a".repeat(17 << 20));
    let deep = format!("{{\"json_schema\": {}", "[".repeat(100_000));
    let broken: [(&[u8], &str); 14] = [
        (b"[1, 2]", "expected a JSON object"),
        (b"{\"prompt\": \"cut", "invalid JSON"),
        (b"{", "invalid JSON"),
        (b"[]", "expected a JSON object"),
        (b"{\"prompt\": \"caf\xE9\"}", "not UTF-8"),
        (b"{\"prompt\": \"a\", \"prompt\": \"b\"}", "given twice"),
        (b"{\"prompt\": \"a\"} {\"prompt\": \"b\"}", "trailing"),
        ("{\"prompt\": \"é\", \"top_p\": NaN}".as_bytes(), "no NaN or Infinity"),
        (b"{\"logit_bias\": {\"4\": -Infinity}}", "no NaN or Infinity"),
        (b"{\"chat\": False}", "true, false and null"),
        (b"{'prompt': 'a'}", "double quotes"),
        (b"{\"prompt\": \"a\"} // a note", "no comments"),
        (long.as_bytes(), "16 MiB"),
        (deep.as_bytes(), "128 levels"),
    ];
    let file: Vec<_> = broken.iter().flat_map(|(line, _)| [line, &b"\n{\"prompt\": \"a\"}\n"[..]].concat()).collect();
    let run = generate(&["-n", "1", "--json", "--input", "-"], file);
    assert_eq!((run.status, run.lines().len()), (Some(1), 2 * broken.len()));
    for ((line, pair), (_, cause)) in (1..).step_by(2).zip(run.lines().chunks(2)).zip(broken) {
        assert!(pair[0]["line"] == line && pair[0]["error"].as_str().unwrap().contains(cause), "{}", pair[0]);
        assert!(pair[1]["sequences"].is_array());
    }
}

#[test]
fn a_file_without_requests_is_remarked_on_and_is_no_failure() {
    let run = generate(&["--input", "-"], "\n");
    assert_eq!((run.status, run.stdout.as_str()), (Some(0), ""));
    assert_eq!(run.stderr, "There are no requests in standard input\n");
    assert_eq!(generate(&["--json", "-n", "1", "--input", "-"], "{\"prompt\": \"a\"}").stderr, "");
}

#[test]
fn each_request_from_a_pipe_is_answered_before_the_next_is_sent() {
    let args = ["generate", "-m", &tiny("llama"), "-n", "2", "--batch", "4", "--json", "--input", "-"];
    let mut child = command(&args).spawn().unwrap();
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for id in 0..3 {
        writeln!(stdin, "{}", json!({"id": id, "prompt": "rain"})).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&stdout.next().unwrap().unwrap()).unwrap()["id"], id);
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn ten_thousand_requests_are_answered_in_order() {
    let request = |id: u32| json!({"id": id, "prompt_ids": [id % 383, if id % 10 == 9 { 999 } else { 5 }], "max_new_tokens": 1 + id % 3});
    for (id, answer) in (0..).zip(answers(&["--batch", "4"], &(0..10_000).map(request).collect::<Vec<_>>())) {
        assert!(answer["id"] == id && answer["error"].is_string() == (id % 10 == 9), "{answer}");
    }
}

#[test]
fn a_label_is_repeated_exactly_and_a_key_may_be_given_only_once_at_any_depth() {
    let file = r#"{"id": 123456789012345678901234567, "category": [1.10, "é"], "prompt": "a", "max_new_tokens": 0}
        {"id": 2, "prompt": "a", "json_schema": {"const": 1, "const": 2}}"#;
    let run = generate(&["--json", "--input", "-"], file);
    assert!(run.stdout.starts_with(r#"{"id":123456789012345678901234567,"category":[1.10, "é"],"#), "{run:?}");
    let refused = &run.lines()[1];
    assert!(
        refused["id"] == 2 && refused["error"].as_str().unwrap().contains(r#""const" is given twice"#),
        "{refused}"
    );
    assert_eq!(generate(&["a", "--json-schema", r#"{"const": 1, "const": 2}"#], "").status, Some(2));
}

#[test]
fn an_item_without_its_closing_brace_does_not_swallow_the_later_ones() {
    let file = "[\n{\"id\":1,\"prompt\":\"a\",\n{\"id\":2,\"prompt\":\"a\"},\n{\"id\":3,\"prompt\":\"a\"}\n]\n";
    let got = generate(&["-n", "1", "--json", "--input", "-"], file).lines();
    assert!(got[0]["line"] == 2 && got[0]["error"].as_str().unwrap().contains("to line 3 was run"), "{}", got[0]);
    assert_eq!((got.len(), sequences(&got[1..]).len()), (3, 2));
}
