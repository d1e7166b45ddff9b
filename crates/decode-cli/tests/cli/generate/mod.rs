//! `decode generate`, as a script would use it.

mod files;
mod heads;
mod keys;
#[cfg(target_os = "linux")]
mod memory;
mod reference;
#[cfg(unix)]
mod saving;
mod speculation;

use serde_json::Value;

use crate::common::{DATA, Run, decode};

fn tiny(name: &str) -> String {
    format!("{DATA}/tiny/{name}")
}

/// Runs the tiny Llama on one thread, as tests run side by side.
fn generate(args: &[&str], stdin: impl AsRef<[u8]>) -> Run {
    decode(&[&["generate", "-m", &tiny("llama"), "-t", "1"], args].concat(), stdin)
}

fn lines(requests: &[Value]) -> String {
    requests.iter().map(|request| format!("{request}\n")).collect()
}

fn answers(args: &[&str], requests: &[Value]) -> Vec<Value> {
    let run = generate(&[&["--json", "--input", "-"], args].concat(), lines(requests));
    assert_eq!(run.lines().len(), requests.len(), "{run:?}");
    run.lines()
}

/// The sequences of each answer, none of which may be an error.
fn sequences(answers: &[Value]) -> Vec<Value> {
    answers.iter().map(|answer| answer.get("sequences").unwrap_or_else(|| panic!("{answer}")).clone()).collect()
}

fn with(request: &Value, keys: Value) -> Value {
    let mut request = request.clone();
    request.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    request
}
