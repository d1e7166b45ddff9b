//! Many clients, and clients that leave, stall or dawdle.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use decode_engine::Engine;
use serde_json::json;

use crate::client::{APIS, CHAT, COMPLETIONS, Reply, asking, eventually};
use crate::{Served, joined, scripted, streamed, tiny};

const SHORT_TIMEOUT: Duration = Duration::from_secs(1);

/// An engine whose model goes on until it is told to end.
fn endless() -> (Engine, Arc<AtomicBool>) {
    let must_end = Arc::new(AtomicBool::new(false));
    let told = must_end.clone();
    (scripted(move |_| (!told.load(Ordering::SeqCst)).then_some(b'a')), must_end)
}

fn wait_for_load(served: &Served, running: usize, waiting: usize) {
    let is_reached = |load: decode_engine::Load| (load.running, load.waiting) == (running, waiting);
    eventually(&format!("{running} running and {waiting} waiting"), || is_reached(served.engine.load()));
}

#[test]
fn a_seed_gives_the_same_text_alone_and_among_32_others() {
    let served = Served::new(tiny().batch_size(33));
    let body = asking(CHAT, "the river", json!({"seed": 7, "temperature": 1, "limit": 40, "ignore_eos": true}));
    let alone = served.post(CHAT, &body).ok()["choices"][0]["message"]["content"].take();
    let begin = |other: usize| {
        let (path, text) = (APIS[other % 4], "the river ".repeat(other % 5 + 1));
        served.begin(path, &asking(path, &text, json!({"temperature": 1, "eos_token_id": []})))
    };
    let others: Vec<_> = (0..32).map(begin).collect();
    wait_for_load(&served, 32, 0);
    assert_eq!(alone, joined(&served.post(CHAT, &streamed(&body)).events(), "/choices/0/delta/content"));
    drop(others);
}

#[test]
fn a_client_that_leaves_cancels_its_request() {
    let served = Served::new(endless().0.batch_size(1));
    let mut logged = 0..;
    for (path, stream, connection) in
        [(0, true, "close"), (1, false, "close"), (2, true, "keep-alive"), (3, false, "keep-alive")]
    {
        let (client, body) =
            (served.header("connection", connection), asking(APIS[path], "Hi", json!({"stream": stream})));
        let running = client.begin(APIS[path], &body);
        wait_for_load(&served, 1, 0);
        let waiting = client.begin(APIS[path], &body);
        wait_for_load(&served, 1, 1);
        for (socket, left) in [(waiting, 1), (running, 0)] {
            drop(socket);
            wait_for_load(&served, left, 0);
            assert_eq!(served.logged(logged.next().unwrap()).outcome, "cancelled");
        }
    }
}

#[test]
fn a_reader_that_stops_holds_up_nobody_and_is_dropped() {
    let served = Served::with(endless().0, |options| options.timeout(SHORT_TIMEOUT));
    let flood = json!({"stream": true, "n": 16, "logprobs": true, "top_logprobs": 20, "draft": "none"});
    let stalled = served.begin(CHAT, &asking(CHAT, "Hi", flood));
    wait_for_load(&served, 1, 0);
    while served.engine.load().running > 0 {
        let answer = served.post(COMPLETIONS, &asking(COMPLETIONS, "Hi", json!({"limit": 2}))).ok();
        assert_eq!(answer["choices"][0]["text"], "aa");
    }
    assert!(served.log.lock().unwrap().iter().any(|entry| entry.route == CHAT && entry.outcome == "cancelled"));
    drop(stalled);
}

#[test]
fn a_full_queue_says_when_to_try_again() {
    let (engine, must_end) = endless();
    let served = Served::new(engine.batch_size(1).queue_size(1));
    let taken = [(); 2].map(|()| served.begin(CHAT, &asking(CHAT, "Hi", json!({}))));
    wait_for_load(&served, 1, 1);
    assert_eq!(["running", "waiting"].map(|name| served.metric(&format!("decode_requests_{name}"))), [1.0; 2]);
    for path in APIS {
        let reply = served.post(path, &asking(path, "Hi", json!({"stream": true})));
        assert_eq!((reply.status, reply.header("retry-after")), (429, Some("1")));
    }
    must_end.store(true, Ordering::SeqCst);
    assert_eq!(taken.map(|socket| Reply::read(socket).status), [200; 2]);
}

#[test]
fn slow_clients_lose_their_connection_to_those_that_wait() {
    let served = Served::with(tiny(), |options| options.timeout(SHORT_TIMEOUT).max_connections(3));
    let (mut silent, mut dripping) = (served.send_bytes(b""), served.send_bytes(b"GET /health HTTP/1.1\r\nx: "));
    let unfinished = served.send("POST", CHAT, 100, b"{");
    let waiting = served.send("GET", "/health", 0, b"");
    thread::scope(|scope| {
        scope.spawn(|| eventually("cut off", || dripping.write_all(b"a").is_err()));
        waiting.set_read_timeout(Some(SHORT_TIMEOUT / 10)).unwrap();
        assert!(waiting.peek(&mut [0]).is_err(), "a fourth connection was served");
    });
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(Reply::read(unfinished).refusal(), (408, "timeout".into()));
    waiting.set_read_timeout(Some(60 * SHORT_TIMEOUT)).unwrap();
    Reply::read(waiting).ok();
}

#[test]
fn stopping_lets_running_and_waiting_requests_finish() {
    let (engine, must_end) = endless();
    let served = Served::with(engine.batch_size(1), |options| options.timeout(Duration::MAX));
    let _idle = served.send_bytes(b"");
    let [whole, stream] =
        [false, true].map(|stream| served.begin(CHAT, &asking(CHAT, "Hi", json!({"stream": stream}))));
    wait_for_load(&served, 1, 1);
    served.server.stop();
    eventually("closed", || TcpStream::connect(served.address).is_err());
    must_end.store(true, Ordering::SeqCst);
    assert_eq!(Reply::read(whole).ok()["choices"][0]["finish_reason"], "stop");
    assert_eq!(joined(&Reply::read(stream).events(), "/choices/0/finish_reason"), "stop");
}
