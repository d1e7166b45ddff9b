//! `decode chat`.

#[cfg(unix)]
use std::io::{BufRead, BufReader, Read, Write};

use serde_json::json;
use tempfile::TempDir;

use crate::common::{DATA, Run, command, decode};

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

/// The last prompt of a chat in which the model always says `fine`, and the whole run.
fn last_prompt(flags: &[&str], lines: &str) -> (String, Run) {
    let model = chat_model();
    let args = ["chat", "-m", model.path().to_str().unwrap(), "-t", "1", "--regex", "fine", "--show-prompt"];
    let run = decode(&[&args, flags].concat(), lines);
    (run.stderr.lines().rfind(|line| line.ends_with("[assistant]")).unwrap_or_default().to_owned(), run)
}

#[test]
fn a_saved_chat_goes_on_where_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("my chat.json").display().to_string();
    let (_, run) =
        last_prompt(&["--system", "be kind"], &format!("/save {file}\none\n/quit\n/save {file}\n/exit\nlost\n"));
    assert_eq!((run.status, &*run.stdout), (Some(0), "fine\n"), "{run:?}");

    let (resumed, _) = last_prompt(&["--messages", &file], "two\n");
    assert_eq!(resumed, "[system]be kind[user]one[assistant]fine[user]two[assistant]");
    let (cleared, _) = last_prompt(&["--messages", &file], "two\n/clear\nthree\n");
    assert_eq!(cleared, "[system]be kind[user]three[assistant]");
}

#[test]
fn a_full_context_drops_the_oldest_turns_and_says_so() {
    let saved = tempfile::NamedTempFile::new().unwrap();
    let turns: String = (0..9).map(|turn| format!("turn {turn}\n")).collect();
    let flags = ["--context", "128", "-n", "8", "--system", "be kind"];
    let (prompt, run) = last_prompt(&flags, &format!("{turns}/save {}\n", saved.path().display()));
    assert_eq!((run.status, &run.stdout), (Some(0), &"fine\n".repeat(9)), "{run:?}");
    assert!(prompt.starts_with("[system]be kind[user]turn ") && !prompt.contains("turn 0"), "{prompt}");
    assert!(prompt.ends_with("turn 7[assistant]fine[user]turn 8[assistant]"), "{prompt}");
    let dropped = 2 * (9 - prompt.matches("[user]").count());
    assert!(run.stderr.contains(&format!("the oldest {dropped} messages were dropped")), "{run:?}");
    assert!(run.stderr.contains("Saved 19 messages"), "{run:?}");

    assert_eq!(last_prompt(&[&flags[..], &["--truncate", "none"]].concat(), &turns).1.status, Some(1));
}

#[test]
fn reasoning_is_kept_apart_from_the_answer() {
    let model = chat_model();
    let template = "{% for turn in messages %}[{{ turn.role }}]\
        {% if turn.reasoning_content %}<think>{{ turn.reasoning_content }}</think>{% endif %}{{ turn.content }}<|eos|>\
        {% endfor %}{% if add_generation_prompt %}[assistant]<think>{% endif %}";
    std::fs::write(model.path().join("chat_template.jinja"), template).unwrap();
    let args = ["chat", "-m", model.path().to_str().unwrap(), "-t", "1", "--show-prompt"];
    // Token 74 is an `h`.
    let said = ["--logit-bias", r#"{"74": 99}"#, "--max-reasoning-tokens", "3", "--regex", "seven"];
    let run = decode(&[&args[..], &said].concat(), "one\ntwo\n");
    assert_eq!(run.stdout, "seven\nseven\n", "{run:?}");
    assert!(run.stderr.contains("\nhhh\n\n") && run.stderr.contains("[assistant]<think>hhh</think>seven"), "{run:?}");
}

#[test]
fn a_save_never_replaces_another_kind_of_file() {
    let notes = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&notes, "my notes").unwrap();
    let (_, run) = last_prompt(&[], &format!("/save {}\none\n", notes.path().display()));
    assert!(run.status == Some(1) && run.stdout == "fine\n" && run.stderr.contains("other than a chat"), "{run:?}");
    assert_eq!(std::fs::read(&notes).unwrap(), b"my notes");
}

#[test]
fn a_chat_samples_as_the_models_config_says_and_generate_does_not() {
    let model = chat_model();
    std::fs::write(model.path().join("generation_config.json"), r#"{"do_sample": true, "temperature": 5}"#).unwrap();
    let text = |flags: &[&str]| {
        decode(
            &[flags, &["-m", model.path().to_str().unwrap(), "-t", "1", "-n", "9", "--seed", "1", "rain"]].concat(),
            "",
        )
        .stdout
    };
    assert_eq!(text(&["chat"]), text(&["generate", "--generation-config", "model"]));
    assert_eq!(text(&["chat", "--temp", "0"]), text(&["generate"]));
    assert_ne!(text(&["chat"]), text(&["generate"]));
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

#[test]
#[cfg(unix)]
fn at_a_terminal_keys_edit_the_line_and_ctrl_c_still_ends_the_answer() {
    const LEFT: &str = "\x1b[D";
    let (model, terminal) = (chat_model(), nix::pty::openpty(None, None).unwrap());
    let args = ["chat", "-m", model.path().to_str().unwrap(), "-t", "1", "-n", "90000", "--regex", "Z{90000}"];
    let mut chat = command(&args);
    chat.arg("--show-prompt").env("TERM", "xterm").stdin(terminal.slave.try_clone().unwrap()).stdout(terminal.slave);
    let child = chat.spawn().unwrap();
    drop(chat);
    let screen = std::fs::File::from(terminal.master);
    let wait_for = |mark| assert!(BufReader::new(&screen).skip_until(mark).unwrap() > 0);

    wait_for(b'>');
    // All at once, as over a slow connection.
    (&screen).write_all(format!("rin{LEFT}{LEFT}a\r/exit\r").as_bytes()).unwrap();
    wait_for(b'Z');
    crate::common::signal(&child, "INT");
    // This ends, with an error on some systems, when the command does.
    let _ = (&screen).read_to_end(&mut Vec::new());
    let output = child.wait_with_output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && notes.contains("[user]rain[") && notes.contains("by cancelled"), "{notes}");
}
