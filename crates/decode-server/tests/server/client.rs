//! An HTTP client that sends exactly what it is given, and a model to ask. The command's tests share it.
#![allow(dead_code, reason = "each test binary uses a part of it")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const COMPLETIONS: &str = "/v1/completions";
pub(crate) const RESPONSES: &str = "/v1/responses";
pub(crate) const MESSAGES: &str = "/v1/messages";
pub(crate) const APIS: [&str; 4] = [CHAT, COMPLETIONS, RESPONSES, MESSAGES];

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The tiny Llama, with a chat template that has reasoning and tools.
pub(crate) fn chat_model() -> TempDir {
    let (folder, crates) = (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    for file in ["config.json", "model.safetensors", "tokenizer.json"] {
        std::fs::copy(format!("{crates}/../xtask/tests/data/tiny/llama/{file}"), folder.path().join(file)).unwrap();
    }
    let template = "chat_template.jinja";
    std::fs::copy(format!("{crates}/decode-server/tests/data/{template}"), folder.path().join(template)).unwrap();
    folder
}

/// A body that puts `text` to the API at `path`, with more fields. `limit` stands for that API's limit on tokens.
pub(crate) fn asking(path: &str, text: &str, more: Value) -> Value {
    let mut body = match path {
        COMPLETIONS => json!({"prompt": text}),
        RESPONSES => json!({"input": text}),
        _ => json!({"messages": [{"role": "user", "content": text}]}),
    };
    let limit = if path == RESPONSES { "max_output_tokens" } else { "max_tokens" };
    for (name, value) in more.as_object().unwrap() {
        body[if name == "limit" { limit } else { name }] = value.clone();
    }
    body
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) address: SocketAddr,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub(crate) fn new(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        Self { address, headers: vec![("host", address.to_string())] }
    }

    pub(crate) fn header(&self, name: &'static str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(other, _)| *other != name).cloned();
        Self { headers: others.chain([(name, value.into())]).collect(), ..*self }
    }

    pub(crate) fn send_bytes(&self, bytes: &[u8]) -> TcpStream {
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(bytes).unwrap();
        socket
    }

    /// Sends a request whose body is said to have `length` bytes.
    pub(crate) fn send(&self, method: &str, path: &str, length: usize, body: &[u8]) -> TcpStream {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{method} {path} HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n");
        self.send_bytes(&[head.as_bytes(), body].concat())
    }

    pub(crate) fn begin(&self, path: &str, body: &Value) -> TcpStream {
        let body = body.to_string();
        self.send("POST", path, body.len(), body.as_bytes())
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::read(self.begin(path, body))
    }

    pub(crate) fn post_bytes(&self, path: &str, body: &[u8]) -> Reply {
        Reply::read(self.send("POST", path, body.len(), body))
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        Reply::read(self.send("GET", path, 0, b""))
    }

    /// The value of one of `/metrics`.
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").body;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<String>,
    pub(crate) body: String,
}

impl Reply {
    pub(crate) fn read(socket: TcpStream) -> Self {
        let mut socket = BufReader::new(socket);
        let status = line(&mut socket).split(' ').nth(1).expect("a status line").parse().unwrap();
        let headers = std::iter::repeat_with(|| line(&mut socket)).take_while(|line| !line.is_empty()).collect();
        let mut reply = Self { status, headers, body: String::new() };
        let mut body = Vec::new();
        if let Some(length) = reply.header("content-length") {
            socket.take(length.parse().unwrap()).read_to_end(&mut body).unwrap();
        } else if reply.header("transfer-encoding").is_some() {
            while let length @ 1.. = u64::from_str_radix(&line(&mut socket), 16).expect("a chunk's length") {
                socket.by_ref().take(length).read_to_end(&mut body).unwrap();
                line(&mut socket);
            }
        }
        reply.body = String::from_utf8(body).unwrap();
        reply
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.json()
    }

    /// The status and the code of an error.
    #[track_caller]
    pub(crate) fn refusal(&self) -> (u16, String) {
        (self.status, self.json()["error"]["code"].as_str().expect(&self.body).into())
    }

    /// The data of a stream's events.
    #[track_caller]
    pub(crate) fn events(&self) -> Vec<Value> {
        assert_eq!((self.status, self.header("content-type")), (200, Some("text/event-stream")), "{}", self.body);
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|&data| data != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }
}

fn line(socket: &mut impl BufRead) -> String {
    let mut line = String::new();
    socket.read_line(&mut line).unwrap();
    line.trim_end().into()
}
