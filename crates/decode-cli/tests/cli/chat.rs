//! `decode chat`.

use std::io::{Read, Write};

use serde_json::json;
use tempfile::TempDir;

use crate::common::{DATA, command, decode};

/// The tiny Llama with a chat template and a long context.
fn chat_model() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in ["model.safetensors", "tokenizer.json"] {
        std::fs::copy(format!("{DATA}/tiny/llama/{file}"), folder.path().join(file)).unwrap();
    }
    let config = std::fs::read_to_string(format!("{DATA}/tiny/llama/config.json")).unwrap();
    std::fs::write(folder.path().join("config.json"), config.replace(": 512", ": 100000")).unwrap();
    let template = "{% for turn in messages %}[{{ turn.role }}]{{ turn.content }}{% endfor %}[assistant]";
    std::fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
    folder
}

#[test]
fn each_turn_sees_those_before_it_and_one_that_fails_is_left_out() {
    let model = chat_model();
    let args = ["chat", "-m", model.path().to_str().unwrap(), "-t", "1", "--context", "200", "--regex", "fine"];
    let lines = format!("\u{FEFF}one\r\n\n{}\ntwo", "long ".repeat(200));
    let run = decode(&[&args[..], &["--system", "be kind", "--show-prompt"]].concat(), lines);
    assert_eq!((run.status, &*run.stdout), (Some(1), "fine\nfine\n"), "{run:?}");
    assert!(run.stderr.contains("\n[system]be kind[user]one[assistant]fine[user]two[assistant]\n"), "{run:?}");
    assert!(run.stderr.contains("raise --context"), "{run:?}");

    let opened = decode(&[&args[..], &["--json", "zero"]].concat(), "one\n").lines();
    assert_eq!(opened.iter().map(|answer| &answer["sequences"][0]["text"]).collect::<Vec<_>>(), [&json!("fine"); 2]);
    assert!(opened[1]["stats"]["cached_tokens"].as_u64() >= opened[0]["stats"]["prompt_tokens"].as_u64());
}

#[test]
fn a_model_without_a_template_is_refused() {
    let run = decode(&["chat", "-m", &format!("{DATA}/tiny/llama")], "hello\n");
    assert!(run.status == Some(1) && run.stderr.contains("no chat template"), "{run:?}");
}

#[test]
#[cfg(unix)]
fn ctrl_c_ends_the_answer_and_not_the_chat() {
    let model = chat_model();
    let args = ["chat", "-m", model.path().to_str().unwrap(), "-t", "1", "-n", "90000", "--regex", "[a-z]{90000}"];
    let mut child = command(&args).spawn().unwrap();
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    for _ in 0..2 {
        writeln!(stdin, "go on").unwrap();
        let mut byte = [0];
        stdout.read_exact(&mut byte).unwrap();
        crate::common::signal(&child, "INT");
        while byte != *b"\n" {
            stdout.read_exact(&mut byte).unwrap();
        }
    }
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8(output.stderr).unwrap().matches("ended by cancelled").count(), 2);
}
