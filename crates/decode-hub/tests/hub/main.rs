//! Downloads and the cache, against a server on loopback.

#[path = "../../../decode-files/tests/common/folder.rs"]
mod common;
mod gguf;
mod network;
mod revisions;
mod server;
mod shared_cache;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs};

use common::{Folder, assert_says};
use decode_files::Object;
use decode_hub::{Error, Hub};
use serde_json::json;
use server::{COMMIT, Fault, ID, Server, sha256};
use tempfile::TempDir;

const WEIGHTS: &str = "model.safetensors";

struct World {
    model: Folder,
    hub: Server,
    home: TempDir,
}

impl World {
    fn new(model: Folder) -> Self {
        Self { hub: Server::serve(model.path()), model, home: TempDir::new().unwrap() }
    }

    fn loader(&self) -> Hub {
        let hub = Hub::new().endpoint(&self.hub.url).cache(self.home.path().join("hub")).token("").offline(false);
        hub.patience(Duration::from_millis(50))
    }

    fn cached(&self, path: impl AsRef<Path>) -> PathBuf {
        self.home.path().join("hub/models--owner--model").join(path)
    }

    /// Opens the model in a process that has only its environment to go by.
    fn spawn(&self, variables: &[(&str, &str)]) -> Child {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "child_process"]).env_clear().envs(variables.iter().copied());
        command.env("HF_HOME", self.home.path()).env("HF_ENDPOINT", format!("{}/", self.hub.url)).env("OPEN_MODEL", ID);
        command.stdout(Stdio::null()).spawn().unwrap()
    }

    fn assert_whole(&self) {
        let folder = self.loader().offline(true).fetch(ID).unwrap();
        for file in fs::read_dir(self.model.path()).unwrap().map(Result::unwrap) {
            assert!(fs::read(folder.join(file.file_name())).unwrap() == fs::read(file.path()).unwrap());
        }
    }
}

/// The body of the processes that [`World::spawn`] starts.
#[test]
fn child_process() {
    if let Ok(id) = env::var("OPEN_MODEL") {
        assert!(Hub::new().fetch(id).unwrap().join("tokenizer_config.json").is_file());
    }
}

#[test]
fn a_download_fills_the_standard_cache_and_is_made_once() {
    let world = World::new(Folder::sentencepiece());
    let (sender, reports) = mpsc::channel();
    world.loader().progress(move |progress| sender.send(progress).unwrap()).fetch(ID).unwrap();
    world.assert_whole();

    let weights = world.model.read(WEIGHTS);
    let reports: Vec<_> = reports.iter().filter(|report| report.file == WEIGHTS).collect();
    assert!(reports[0].done == 0 && reports.is_sorted_by_key(|report| report.done));
    assert_eq!(
        reports.last().map(|last| (last.done, last.total)),
        Some((weights.len() as u64, Some(weights.len() as u64)))
    );
    assert_eq!(fs::read_to_string(world.cached("refs/main")).unwrap(), COMMIT);
    #[cfg(unix)]
    assert_eq!(
        fs::read_link(world.cached(format!("snapshots/{COMMIT}/{WEIGHTS}"))).unwrap(),
        Path::new("../../blobs").join(sha256(&weights))
    );

    assert!(world.hub.take_requests()[1..].iter().all(|request| request.path.contains(COMMIT)));
    world.loader().fetch(ID).unwrap();
    world.loader().revision(COMMIT).fetch(ID).unwrap();
    assert!(world.hub.take_requests().is_empty());
}

#[test]
fn a_sharded_model_is_fetched_at_the_revision_asked_for() {
    let world = World::new(Folder::tiny("llama3"));
    world.loader().revision("refs/pr/1").fetch(ID).unwrap();
    assert_eq!(world.hub.take_requests()[0].path, "/owner/model/resolve/refs%2Fpr%2F1/config.json");
    world.loader().revision("refs/pr/1").offline(true).fetch(ID).unwrap();
    assert_says(world.loader().offline(true).fetch(ID), "HF_HUB_OFFLINE");
    assert_says(world.loader().revision("../x").fetch(ID), "a branch, a tag or a commit hash");
    assert_says(world.loader().revision("v1").fetch(world.model.path()), "left out for a folder");
}

#[test]
fn a_snapshot_without_optional_files_loads_offline() {
    let world = World::new(Folder::tiny("gpt2"));
    fs::create_dir_all(world.cached("refs")).unwrap();
    fs::create_dir_all(world.cached("snapshots")).unwrap();
    fs::write(world.cached("refs/main"), COMMIT).unwrap();
    fs::rename(Folder::tiny("gpt2").path(), world.cached("snapshots").join(COMMIT)).unwrap();
    world.assert_whole();
}

#[test]
fn an_interrupted_download_never_loads_and_is_picked_up() {
    let interrupt = |file| {
        let world =
            World::new(Folder::sentencepiece().write("chat_template.jinja", "a template that is long enough to cut"));
        // Another program has fetched a part of this commit before.
        fs::create_dir_all(world.cached("refs")).unwrap();
        fs::write(world.cached("refs/main"), COMMIT).unwrap();
        world.hub.set_fault(Some((file, Fault::Cut)));
        assert_says(world.loader().fetch(ID), file);
        assert_says(world.loader().offline(true).fetch(ID), "no whole model");

        world.hub.set_fault(None);
        world.hub.take_requests();
        world.loader().fetch(ID).unwrap();
        world.assert_whole();
        assert!(world.hub.take_requests().iter().any(|request| request.path.ends_with(file) && request.from > 0));
    };
    // Side by side, as each waits out its retries.
    std::thread::scope(|scope| {
        for file in ["config.json", "tokenizer_config.json", "chat_template.jinja", "tokenizer.json", WEIGHTS] {
            scope.spawn(move || interrupt(file));
        }
    });
}

#[test]
fn a_failure_is_not_taken_for_a_missing_optional_file() {
    let world = World::new(Folder::sentencepiece());
    world.hub.set_fault(Some(("tokenizer_config.json", Fault::Status(503, ""))));
    assert_says(world.loader().fetch(ID), "503");
    assert_says(world.loader().offline(true).fetch(ID), "no whole model");
}

#[test]
fn bad_transfers_are_caught_and_then_repaired() {
    let world = World::new(Folder::tiny("llama"));
    world.hub.set_fault(Some((WEIGHTS, Fault::Corrupt)));
    assert_says(world.loader().fetch(ID), "checksum");
    world.hub.set_fault(Some((WEIGHTS, Fault::Stall)));
    assert_says(world.loader().timeout(Duration::from_millis(500)).fetch(ID), "timeout");
    world.hub.set_fault(Some((WEIGHTS, Fault::IgnoreRange)));
    world.loader().fetch(ID).unwrap();
    world.assert_whole();

    fs::write(world.cached("blobs").join(sha256(&world.model.read(WEIGHTS))), "cut").unwrap();
    fs::remove_file(world.cached(format!("snapshots/{COMMIT}/{WEIGHTS}"))).unwrap();
    world.loader().fetch(ID).unwrap();
}

#[test]
fn refusals_name_the_cause() {
    let world = World::new(Folder::tiny("llama").remove(WEIGHTS));
    assert_says(world.loader().fetch("owner/other"), "no such model");
    assert_says(world.loader().fetch(ID), "owner/model has no model.safetensors");
    world.hub.set_fault(Some(("config.json", Fault::Status(403, "x-error-code: GatedRepo\r\n"))));
    assert_says(world.loader().fetch(ID), "gated");
    assert_says(world.loader().endpoint("no scheme").fetch(ID), "HF_ENDPOINT is `no scheme`");
    assert_says(world.loader().token("a\nb").fetch(ID), "HF_TOKEN is `(hidden)`");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let loader = world.loader().endpoint(format!("http://{}", silent.local_addr().unwrap()));
    assert_says(loader.timeout(Duration::from_millis(100)).fetch(ID), "check the network");
}

#[test]
fn weights_are_fetched_only_when_they_can_be_used() {
    let world = World::new(Folder::sentencepiece().config(json!({"model_type": "mamba"})));
    let refuse = |config: &Object| Err(config.require::<String>("model_type")?.into());
    assert_says(world.loader().fetch_if(ID, refuse), "mamba");
    let folder = world.loader().fetch_tokenizer(ID).unwrap();
    assert!(["config.json", "tokenizer.json", "tokenizer_config.json"].iter().all(|file| folder.join(file).is_file()));
    assert!(world.hub.take_requests().iter().all(|request| !request.path.contains("safetensors")));
}

#[test]
fn a_missing_path_is_not_a_hub_problem() {
    let world = World::new(Folder::tiny("llama"));
    for path in ["/no/model", "./model", "../model", "~/model", "a/b/c", "model/", "a/model.gguf", "my model", ""] {
        assert!(matches!(world.loader().fetch(path), Err(Error::NoSuchPath { .. })), "{path}");
    }
    assert!(world.hub.take_requests().is_empty());
    for path in ["model", "tests/model"] {
        assert!(matches!(world.loader().fetch(path), Err(Error::NoSuchPath { .. })), "{path}");
    }
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    for (variables, token) in [(&[][..], "from-file"), (&[("HF_TOKEN", "from-variable")], "from-variable")] {
        let world = World::new(Folder::sentencepiece());
        fs::write(world.home.path().join("token"), "from-file\n").unwrap();
        assert!(world.spawn(variables).wait().unwrap().success());
        let requests = world.hub.take_requests();
        assert!(requests.iter().any(|request| !request.at_hub));
        requests.iter().for_each(|request| assert_eq!(request.token.as_deref(), request.at_hub.then_some(token)));
    }
}

#[test]
fn processes_download_at_once() {
    let world = World::new(Folder::sentencepiece());
    assert!(!world.spawn(&[("HF_HUB_OFFLINE", "1")]).wait().unwrap().success());
    assert!(world.hub.take_requests().is_empty());
    for mut child in [(); 4].map(|()| world.spawn(&[])) {
        assert!(child.wait().unwrap().success());
    }
    world.assert_whole();
    assert_eq!(fs::read_dir(world.cached("blobs")).unwrap().count(), 4);
}

#[test]
fn weights_can_be_fetched_without_a_tokenizer() {
    let world = World::new(Folder::tiny("llama").remove("tokenizer.json"));
    assert_says(world.loader().fetch(ID), "tokenizer.json");
    for offline in [false, true] {
        assert!(world.loader().offline(offline).fetch_weights_if(ID, |_| Ok(())).unwrap().join(WEIGHTS).is_file());
    }
    let world = World::new(Folder::tiny("llama"));
    world.loader().fetch_weights_if(ID, |_| Ok(())).unwrap();
    world.assert_whole();
}
