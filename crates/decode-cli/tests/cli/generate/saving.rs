//! The n-gram cache file is saved however a run ends, and trouble with it costs no answer.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::{answers, generate, tiny, with};
use crate::common::{command, signal};

const SETTINGS: [&str; 10] = ["--draft", "ngram", "--draft-size", "8", "-n", "60", "--seed", "1", "--temp", "5"];

fn request() -> Value {
    json!({"prompt": "rain", "eos_token_id": []})
}

/// A run that reads requests from a pipe.
struct Server {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

fn start(cache: &Path, mut decode: Command) -> Child {
    let args = ["generate", "-m", &tiny("llama"), "-t", "1", "--json", "--input", "-", "--ngram-cache"];
    decode.args(args).arg(cache).args(SETTINGS).spawn().unwrap()
}

impl Server {
    fn start(cache: &Path) -> Self {
        Self::of(start(cache, command(&[])))
    }

    fn of(mut child: Child) -> Self {
        Self { answers: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn ask(&mut self) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{}", request()).unwrap();
        assert!(self.answers.next().unwrap().unwrap().contains("sequences"));
    }

    fn next_note(&mut self) -> String {
        BufReader::new(self.child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }
}

fn holds_the_answer(cache: &Path) -> bool {
    let args = [&SETTINGS[..], &["--ngram-cache", cache.to_str().unwrap()]].concat();
    answers(&args, &[request()])[0]["stats"]["accepted"].as_u64().unwrap() > 30
}

#[test]
fn a_signal_saves_the_text_and_then_ends_the_run() {
    // If the tests run under `nohup`, a handler here keeps the command from inheriting that.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Default::default()).unwrap();
    for (name, number) in [("INT", 2), ("TERM", 15), ("HUP", 1)] {
        let cache = tempfile::NamedTempFile::new().unwrap();
        let mut server = Server::start(cache.path());
        server.ask();
        let _open_pipe = server.child.stdin.take();
        signal(&server.child, name);
        assert_eq!(server.child.wait().unwrap().signal(), Some(number));
        assert!(holds_the_answer(cache.path()));
    }
    assert!(!holds_the_answer(tempfile::NamedTempFile::new().unwrap().path()));
}

#[test]
fn a_signal_saves_and_ends_though_another_process_holds_the_lock() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, lock) =
        (folder.path().join("drafts"), std::fs::File::create(folder.path().join("drafts.lock")).unwrap());
    lock.lock().unwrap();
    let mut server = Server::start(&cache);
    server.ask();
    let _open_pipe = server.child.stdin.take();
    // `timeout` sends it twice.
    (0..2).for_each(|_| signal(&server.child, "TERM"));
    assert_eq!(server.child.wait().unwrap().signal(), Some(15));
    drop(lock);
    assert!(holds_the_answer(&cache));
}

#[test]
fn a_signal_saves_and_ends_though_nobody_reads_the_output() {
    let cache = tempfile::NamedTempFile::new().unwrap();
    let mut child = start(cache.path(), command(&[]));
    // The answer repeats the id, which is more than a pipe holds.
    writeln!(child.stdin.as_ref().unwrap(), "{}", with(&request(), json!({"id": "a".repeat(1 << 21)}))).unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let _open_pipe = child.stdin.take();
    signal(&child, "TERM");
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert!(holds_the_answer(cache.path()));
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let cache = tempfile::NamedTempFile::new().unwrap();
    let mut nohup = Command::new("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_decode")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = Server::of(start(cache.path(), nohup));
    server.ask();
    signal(&server.child, "HUP");
    server.ask();
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn an_idle_run_saves_its_text() {
    let cache = tempfile::NamedTempFile::new().unwrap();
    let mut server = Server::start(cache.path());
    server.ask();
    let has_saved = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        std::fs::metadata(cache.path()).unwrap().len() > 0
    });
    server.child.kill().unwrap();
    server.child.wait().unwrap();
    assert!(has_saved && holds_the_answer(cache.path()));
}

#[test]
fn a_save_that_fails_is_a_warning_and_the_requests_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("drafts");
    let mut server = Server::start(&cache);
    server.ask();
    folder.close().unwrap();
    server.ask();
    assert!(server.next_note().starts_with("warning: cannot save the drafts"));
    server.ask();
    assert_eq!(server.child.wait().unwrap().code(), Some(1));

    let refused = generate(&["rain", "--ngram-cache", cache.to_str().unwrap()], "");
    assert!(refused.status == Some(1) && refused.stdout.is_empty(), "{refused:?}");
}
