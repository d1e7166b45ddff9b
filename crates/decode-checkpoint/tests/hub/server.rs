//! A stand-in for the hub on loopback. Weights lie behind a redirect to a second server, as they do on the real one.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

pub(crate) const ID: &str = "owner/model";
pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// An HTTP status and the hub's error code.
    Status(u16, &'static str),
    /// Sends half of what is asked for, and hangs up.
    Cut,
    Stall,
    Corrupt,
    IgnoreRange,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) at_hub: bool,
    pub(crate) token: Option<String>,
    pub(crate) from: usize,
}

#[derive(Clone)]
pub(crate) struct Hub {
    pub(crate) url: String,
    storage_url: String,
    folder: PathBuf,
    fault: Arc<Mutex<Option<(&'static str, Fault)>>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Hub {
    pub(crate) fn serve(folder: &Path) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [url, storage_url] =
            listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let hub = Self { url, storage_url, folder: folder.into(), fault: Arc::default(), requests: Arc::default() };
        for (listener, at_hub) in listeners.into_iter().zip([true, false]) {
            let hub = hub.clone();
            thread::spawn(move || {
                for stream in listener.incoming() {
                    let hub = hub.clone();
                    thread::spawn(move || hub.answer(stream.unwrap(), at_hub));
                }
            });
        }
        hub
    }

    pub(crate) fn set_fault(&self, fault: Option<(&'static str, Fault)>) {
        *self.fault.lock().unwrap() = fault;
    }

    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn answer(&self, mut stream: TcpStream, at_hub: bool) {
        let lines: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let header = |start| lines.iter().find_map(|line| line.strip_prefix(start));
        let request = Request {
            path: lines[0].split(' ').nth(1).unwrap().into(),
            at_hub,
            token: header("authorization: Bearer ").map(Into::into),
            from: header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap()),
        };
        self.requests.lock().unwrap().push(request.clone());
        let file = request.path.rsplit('/').next().unwrap();
        let fault = self.fault.lock().unwrap().filter(|(faulty, _)| *faulty == file).map(|(_, fault)| fault);
        let is_head = lines[0].starts_with("HEAD");
        let mut send = |status: u16, headers: String, length: usize, body: &[u8]| {
            let head = format!("HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), if is_head { &[] } else { body }].concat());
        };
        let mut bytes = match (fault, fs::read(self.folder.join(file))) {
            _ if !request.path.starts_with(&format!("/{ID}/resolve/")) => Err((401, "RepoNotFound")),
            (Some(Fault::Status(status, code)), _) => Err((status, code)),
            (_, bytes) => bytes.map_err(|_| (404, "EntryNotFound")),
        };
        let bytes = match &mut bytes {
            Ok(bytes) => bytes,
            Err((status, code)) => return send(*status, format!("x-error-code: {code}\r\n"), 0, &[]),
        };

        let (hash, size) = (sha256(bytes), bytes.len());
        // Some mirrors name the commit only in answer to HEAD.
        let commit = if is_head { format!("x-repo-commit: {COMMIT}\r\n") } else { String::new() };
        if at_hub && file.ends_with(".safetensors") {
            let location = format!("location: {}{}\r\n", self.storage_url, request.path);
            return send(
                302,
                format!("{commit}{location}x-linked-etag: \"{hash}\"\r\nx-linked-size: {size}\r\n"),
                0,
                &[],
            );
        }
        let mut headers =
            if at_hub { format!("{commit}etag: W/\"{}\"\r\n", &hash[..40]) } else { "etag: \"other\"\r\n".into() };
        let from = if matches!(fault, Some(Fault::IgnoreRange)) { 0 } else { request.from };
        if from > 0 {
            headers += &format!("content-range: bytes {from}-{}/{size}\r\n", size - 1);
        }
        bytes[size - 1] ^= u8::from(matches!(fault, Some(Fault::Corrupt)));
        let end = if matches!(fault, Some(Fault::Cut | Fault::Stall)) { from.midpoint(size) } else { size };
        send(if from > 0 { 206 } else { 200 }, headers, size - from, &bytes[from..end]);
        if matches!(fault, Some(Fault::Stall)) {
            thread::sleep(Duration::from_secs(600));
        }
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
