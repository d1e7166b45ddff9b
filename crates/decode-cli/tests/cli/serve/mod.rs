//! `decode serve`: its flags, its signals and its log. The server's own crate tests the APIs.

#[path = "../../../../decode-server/tests/server/client.rs"]
mod client;
#[cfg(target_os = "linux")]
mod soak;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command};

use serde_json::{Value, json};

use self::client::{COMPLETIONS, Client, Reply, asking, chat_model, eventually};
use crate::common::{command, decode, signal};

/// Nothing reads its log until it has ended, which must hold up no request.
struct Serving {
    child: Child,
    client: Client,
}

impl Serving {
    fn start(flags: &[&str], adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let (model, mut serve) = (chat_model(), command(&["serve", "--json", "--port", "0", "-t", "1", "-m"]));
        let mut child = adjust(serve.arg(model.path()).args(flags).env_remove("DECODE_API_KEY")).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].take();
        Self { child, client: Client::new(url.as_str().unwrap().strip_prefix("http://").unwrap().parse().unwrap()) }
    }

    /// Waits for it to end well, and returns its standard error.
    fn ended(mut self) -> String {
        eventually("ended", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
        let mut log = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        log
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn wrong_flags_are_refused_before_a_model_is_loaded() {
    let cases: [(&[&str], &str); 5] = [
        (&["--host", "0.0.0.0"], "--api-key or DECODE_API_KEY"),
        (&["--api-key", ""], "--api-key: "),
        (&["--allow-origin", "app.test"], "--allow-origin: "),
        (&["--scope", "all"], "scope cannot be a default"),
        (&["--length-penalty", "2"], "length_penalty"),
    ];
    for (flags, message) in cases {
        let run = decode(&[&["serve", "--port", "0", "-m", "./missing"], flags].concat(), "");
        assert!(run.status == Some(2) && run.stderr.contains(message), "{run:?}");
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let run = decode(&["serve", "-m", "./missing", "--port", &taken.local_addr().unwrap().port().to_string()], "");
    assert!(run.status == Some(1) && run.stderr.contains("cannot listen on 127.0.0.1:"), "{run:?}");
}

#[test]
fn keys_and_defaults_come_from_flags_and_the_environment() {
    let flags = ["--api-key", "secret-1", "--model-name", "mine", "-n", "3"];
    let serving = Serving::start(&flags, |serve| serve.env("DECODE_API_KEY", "secret-2 secret-3\n"));
    let body = asking(COMPLETIONS, "rain", json!({"ignore_eos": true}));
    assert_eq!(serving.client.post(COMPLETIONS, &body).status, 401);
    for key in ["secret-1", "secret-2", "secret-3"] {
        let answer = serving.client.header("x-api-key", key).post(COMPLETIONS, &body).ok();
        assert_eq!((&answer["model"], &answer["usage"]["completion_tokens"]), (&json!("mine"), &json!(3)));
    }
    signal(&serving.child, "INT");
    let log = serving.ended();
    let keys: Vec<_> =
        log.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap()["key"].take()).collect();
    assert!(keys == [json!(null), json!(1), json!(2), json!(3)] && !log.contains("secret"), "{log}");
}

#[test]
fn sigterm_lets_a_request_finish_and_saves_its_drafts_for_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("drafts");
    let start = |keys: &str| {
        let flags = ["--draft", "ngram", "--draft-size", "8", "--ngram-cache", cache.to_str().unwrap()];
        Serving::start(&flags, |serve| serve.env("DECODE_API_KEY", keys))
    };
    let body = asking(COMPLETIONS, "rain", json!({"ignore_eos": true, "seed": 1, "temperature": 5, "limit": 400}));

    let serving = start("a b");
    let mut slow = body.clone();
    (slow["stream"], slow["n"]) = (true.into(), 8.into());
    let socket = serving.client.header("x-api-key", "a").begin(COMPLETIONS, &slow);
    socket.peek(&mut [0]).unwrap();
    signal(&serving.child, "TERM");
    assert_eq!(Reply::read(socket).body.matches(r#""finish_reason":"length""#).count(), 8);
    serving.ended();

    let serving = start("b a");
    let accepted =
        |key| serving.client.header("x-api-key", key).post(COMPLETIONS, &body).ok()["stats"]["accepted"].take();
    let (stranger, owner) = (accepted("b"), accepted("a"));
    assert!(stranger.as_u64() < Some(100) && owner.as_u64() > Some(300), "{stranger} {owner}");
}
