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

#[test]
fn a_head_is_fetched_beside_its_model_or_as_the_draft_model() {
    let [files, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for (source, name) in [
        ("families/qwen3_5.gguf", "m-BF16.gguf"),
        ("families/mtp-qwen3_5.gguf", "mtp-m-BF16.gguf"),
        ("heads/dflash_qwen/config.json", "config.json"),
        ("heads/dflash_qwen/model.safetensors", "model.safetensors"),
    ] {
        fs::copy(format!("{DATA}/{source}"), files.path().join(name)).unwrap();
    }
    let (hub, model) = (Server::serve(files.path()), format!("{ID}:BF16"));
    assert!(refusal(&hub, home.path(), ID).contains("is a trained head"));
    let drafts_with_head = |args: &[&str], offline: &str| {
        let mut decode =
            command(&["generate", "rain", "-m", &model, "-t", "1", "--draft", "head", "--max-new-tokens", "3"]);
        decode.args(args).env_clear().env("HF_HOME", home.path()).env("HF_ENDPOINT", &hub.url);
        let output = decode.env("HF_HUB_OFFLINE", offline).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() || said.contains("--draft-model"), "{said}");
        output.status.success()
    };
    assert!(drafts_with_head(&["--draft-model", ID], "0"));
    assert!(hub.take_requests().iter().all(|request| !request.path.contains("mtp-")));
    assert!(!drafts_with_head(&[], "1"));
    assert!(drafts_with_head(&[], "0"));
    assert!(drafts_with_head(&[], "1"));
}
