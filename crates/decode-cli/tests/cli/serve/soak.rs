//! Ten thousand requests of every kind, good and bad.

use std::io::Read;
use std::ops::Range;
use std::thread;

use serde_json::json;

use super::Serving;
use super::client::{APIS, Client, Reply, asking, eventually};
use crate::common::signal;

const REQUESTS: usize = 10_000;
/// These fill the caches and the allocator's pools.
const WARM_UP: usize = 2_000;
const CLIENTS: usize = 8;
/// The rest are measured in rounds of this many.
const ROUND: usize = 1_000;
/// For one round. A leak of 256 bytes for each request would exceed it.
const MAX_GROWTH_KB: usize = 250;

/// Request `number` takes its API, its kind and whether it streams from different digits, so all pairs occur.
fn send(client: &Client, number: usize) {
    let (path, stream, kind) = (APIS[number % 4], number / 4 % 2 == 1, number / 8 % 11);
    let body = |mut more: serde_json::Value| {
        (more["stream"], more["cache_salt"]) = (stream.into(), (number % 3).to_string().into());
        asking(path, &(number % 7).to_string(), more)
    };
    let expect = |reply: Reply, status| assert_eq!(reply.status, status, "{number}: {}", reply.body);
    let endless = || client.begin(path, &body(json!({"eos_token_id": [], "draft": "none"})));
    match kind {
        0 => expect(client.post(path, &body(json!({"limit": 2}))), 200),
        1 => expect(client.post(path, &body(json!({"limit": 2, "temperature": 1, "top_p": 0.9}))), 200),
        2 => expect(client.post(path, &body(json!({"limit": 2, "num_beams": 2}))), 200),
        3 => expect(client.post(path, &body(json!({"limit": 1, "regex": "[0-9]"}))), 200),
        4 if stream => endless().read_exact(&mut [0]).unwrap(),
        4 | 5 => drop(endless()),
        6 => drop(client.send("POST", path, 1000, b"{\"messages\": [")),
        7 => expect(client.post_bytes(path, b"{\"messages\": [\xff"), 400),
        8 => expect(client.post(path, &body(json!({"temperature": "hot"}))), 400),
        9 => expect(Reply::read(client.send("POST", path, 1 << 30, b"{")), 413),
        _ => expect(Reply::read(client.send_bytes(b"\x16\x03\x01 not HTTP\r\n\r\n")), 400),
    }
}

/// Sends these requests, waits until the server is idle, and returns its resident size in kB.
fn settle_after(serving: &Serving, numbers: Range<usize>) -> usize {
    let client = &serving.client;
    thread::scope(|scope| {
        for first in 0..CLIENTS {
            let own = numbers.clone().filter(move |number| number / 88 % CLIENTS == first);
            scope.spawn(move || own.for_each(|number| send(client, number)));
        }
    });
    eventually("idle", || client.metric("decode_requests_running") + client.metric("decode_requests_waiting") == 0.0);
    let process = format!("/proc/{}", serving.child.id());
    eventually("closed its sockets", || std::fs::read_dir(format!("{process}/fd")).unwrap().count() < 12);
    let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    resident.unwrap().parse().unwrap()
}

#[test]
fn memory_stays_flat_and_nothing_hangs() {
    // Both caches grow until they are full, so both are made small. So does each of glibc's arenas, to its own peak.
    let serving =
        Serving::start(&["--context", "1024", "--ngram-memory", "1"], |serve| serve.env("MALLOC_ARENA_MAX", "1"));
    let mut sizes = vec![settle_after(&serving, 0..WARM_UP)];
    sizes.extend((WARM_UP..REQUESTS).step_by(ROUND).map(|first| settle_after(&serving, first..first + ROUND)));
    println!("resident: {sizes:?} kB");
    // A leak shows in nearly every round, while a buffer that reaches a new peak shows in one.
    let flat_rounds = sizes.windows(2).filter(|pair| pair[1] < pair[0] + MAX_GROWTH_KB).count();
    assert!(flat_rounds >= 3);
    signal(&serving.child, "TERM");
    serving.ended();
}
