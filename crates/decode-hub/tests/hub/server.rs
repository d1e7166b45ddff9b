//! A stand-in for the hub on loopback. Weights lie behind a redirect to a second server, as they do on the real one.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use percent_encoding::percent_decode_str;
use serde_json::json;

pub(crate) const ID: &str = "owner/model";
/// The same model, named as the hub's oldest are.
pub(crate) const BARE_ID: &str = "oldest";
pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub(crate) const NEXT_COMMIT: &str = "fedcba9876543210fedcba9876543210fedcba98";
pub(crate) const EXPIRED_TOKEN: &str = "hf_stale";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// An HTTP status, and headers that each end with a line break.
    Status(u16, &'static str),
    /// Hangs up in the middle of the file.
    Cut,
    /// Sends a tenth of the file, and hangs up.
    Trickle,
    /// Hangs up in the middle of the headers.
    HangUp,
    /// Falls silent in the middle of the file.
    Stall,
    Corrupt,
    IgnoreRange,
    /// Gives no length in answer to HEAD.
    NoLength,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) at_hub: bool,
    pub(crate) token: Option<String>,
    pub(crate) from: usize,
}

struct Planned {
    file: &'static str,
    fault: Fault,
    times: usize,
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) url: String,
    storage_url: String,
    folder: PathBuf,
    fault: Arc<Mutex<Option<Planned>>>,
    requests: Arc<Mutex<Vec<Request>>>,
    commit: Arc<Mutex<&'static str>>,
}

impl Server {
    pub(crate) fn serve(folder: &Path) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [url, storage_url] =
            listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let hub = Self {
            url,
            storage_url,
            folder: folder.into(),
            fault: Arc::default(),
            requests: Arc::default(),
            commit: Arc::new(Mutex::new(COMMIT)),
        };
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
        *self.fault.lock().unwrap() = fault.map(|(file, fault)| Planned { file, fault, times: usize::MAX });
    }

    /// Spoils only the next requests for `file`.
    pub(crate) fn fail(&self, times: usize, file: &'static str, fault: Fault) {
        *self.fault.lock().unwrap() = Some(Planned { file, fault, times });
    }

    /// Makes every revision [`NEXT_COMMIT`], with the folder's files as they are now.
    pub(crate) fn push_commit(&self) {
        *self.commit.lock().unwrap() = NEXT_COMMIT;
    }

    fn commit(&self) -> &'static str {
        *self.commit.lock().unwrap()
    }

    fn next_fault(&self, file: &str) -> Option<Fault> {
        let mut planned = self.fault.lock().unwrap();
        let planned = planned.as_mut().filter(|planned| planned.file == file && planned.times > 0)?;
        planned.times -= 1;
        Some(planned.fault)
    }

    fn listing(&self) -> Vec<u8> {
        let names = files_under(&self.folder, &self.folder);
        let files: Vec<_> = names.iter().map(|name| json!({"rfilename": name})).collect();
        json!({"sha": self.commit(), "siblings": files}).to_string().into()
    }

    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn answer(&self, mut stream: TcpStream, at_hub: bool) {
        let lines = request_lines(&stream);
        let header = |start| lines.iter().find_map(|line| line.strip_prefix(start));
        let request = Request {
            path: lines[0].split(' ').nth(1).unwrap().into(),
            at_hub,
            token: header("authorization: Bearer ").map(Into::into),
            from: header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap()),
        };
        self.requests.lock().unwrap().push(request.clone());
        let rest = [ID, BARE_ID].iter().find_map(|id| request.path.strip_prefix(&format!("/{id}/resolve/")));
        let file = rest.and_then(|rest| rest.split_once('/')).map(|(_revision, file)| file.replace('+', " "));
        let file = file.map(|file| percent_decode_str(&file).decode_utf8_lossy().into_owned());
        let file = file.as_deref();
        let fault = file.and_then(|file| self.next_fault(file));
        if fault == Some(Fault::HangUp) {
            return stream.write_all(b"HTTP/1.1 200 X\r\netag").unwrap();
        }
        let is_head = lines[0].starts_with("HEAD");
        let mut send = |status: u16, mut headers: String, length: usize, body: &[u8]| {
            if !(is_head && fault == Some(Fault::NoLength)) {
                headers += &format!("content-length: {length}\r\n");
            }
            let head = format!("HTTP/1.1 {status} X\r\n{headers}connection: close\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), if is_head { &[] } else { body }].concat());
        };
        if request.token.as_deref() == Some(EXPIRED_TOKEN) {
            return send(401, "x-error-message: Invalid credentials in Authorization header\r\n".into(), 0, &[]);
        }
        if request.path.starts_with(&format!("/api/models/{ID}/revision/")) {
            let listing = self.listing();
            return send(200, String::new(), listing.len(), &listing);
        }
        let Some(file) = file else { return send(401, "x-error-code: RepoNotFound\r\n".into(), 0, &[]) };
        if let Some(Fault::Status(status, headers)) = fault {
            return send(status, headers.into(), 0, &[]);
        }
        let Ok(mut bytes) = fs::read(self.folder.join(file)) else {
            return send(404, "x-error-code: EntryNotFound\r\n".into(), 0, &[]);
        };

        let (hash, size) = (sha256(&bytes), bytes.len());
        // Some mirrors name the commit only in answer to HEAD.
        let commit = if is_head { format!("x-repo-commit: {}\r\n", self.commit()) } else { String::new() };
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
        let end = match fault {
            Some(Fault::Cut | Fault::Stall) => from.max(size / 2),
            Some(Fault::Trickle) => size.min(from + size / 10),
            _ => size,
        };
        send(if from > 0 { 206 } else { 200 }, headers, size - from, &bytes[from..end]);
        if matches!(fault, Some(Fault::Stall)) {
            thread::sleep(Duration::from_secs(600));
        }
    }
}

/// A mirror that redirects every request to `hub`. Returns its address.
pub(crate) fn mirror(hub: &Server) -> String {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), hub.url.clone());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let path = request_lines(&stream)[0].split(' ').nth(1).unwrap().to_owned();
            let headers = format!("location: {target}{path}\r\nconnection: close\r\ncontent-length: 0\r\n");
            stream.write_all(format!("HTTP/1.1 308 X\r\n{headers}\r\n").as_bytes()).unwrap();
        }
    });
    url
}

fn request_lines(stream: &TcpStream) -> Vec<String> {
    BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
}

fn files_under(root: &Path, folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let name = |path: &Path| path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
    paths.flat_map(|path| if path.is_dir() { files_under(root, &path) } else { vec![name(&path)] }).collect()
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
