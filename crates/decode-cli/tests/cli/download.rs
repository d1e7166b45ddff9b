//! Models from a stand-in for the hub.

use std::fs;
use std::path::Path;

use crate::common::{DATA, command};
use crate::hub::{EXPIRED_TOKEN, ID, Server};

/// What a run that fails says.
fn refusal(hub: &Server, home: &Path, model: &str) -> String {
    let mut decode = command(&["generate", "rain", "-m", model]);
    let output = decode.env_clear().env("HF_HOME", home).env("HF_ENDPOINT", &hub.url).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_model_that_cannot_run_is_refused_before_its_weights_are_fetched() {
    let [model, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for file in ["model.safetensors", "tokenizer.json"] {
        fs::copy(format!("{DATA}/tiny/llama/{file}"), model.path().join(file)).unwrap();
    }
    fs::write(model.path().join("config.json"), r#"{"model_type": "unheard_of"}"#).unwrap();
    let hub = Server::serve(model.path());
    assert!(refusal(&hub, home.path(), ID).contains("`unheard_of`"));
    assert!(hub.take_requests().iter().all(|request| !request.path.contains("safetensors")));
}

#[test]
fn an_expired_tokens_file_is_named_and_the_token_is_not() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("token");
    fs::write(&file, EXPIRED_TOKEN).unwrap();
    let said = refusal(&Server::serve(home.path()), home.path(), "owner/private");
    assert!(said.contains(file.to_str().unwrap()) && !said.contains(EXPIRED_TOKEN), "{said}");
}
