//! A cache that other programs have written to.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use crate::World;
use crate::common::{Folder, assert_says};
use crate::server::{COMMIT, Fault, ID};

const TEMPLATE: &str = "chat_template.jinja";

/// A model with a template, of which another program has fetched all else.
fn without_the_template() -> World {
    let world = World::new(Folder::tiny("llama").write(TEMPLATE, "{{ messages[0].content }}"));
    fs::create_dir_all(world.cached("refs")).unwrap();
    fs::create_dir_all(world.cached("snapshots")).unwrap();
    fs::write(world.cached("refs/main"), COMMIT).unwrap();
    fs::rename(Folder::tiny("llama").path(), world.cached("snapshots").join(COMMIT)).unwrap();
    world
}

#[test]
fn a_template_that_was_never_fetched_is_fetched_once() {
    let world = without_the_template();
    assert!(world.loader().fetch(ID).unwrap().join(TEMPLATE).is_file());
    let requests = world.hub.take_requests();
    assert!(requests.iter().all(|request| request.path.contains(COMMIT) && !request.path.contains("safetensors")));

    assert!(world.cached(format!(".no_exist/{COMMIT}/chat_template.json")).is_file());
    world.loader().fetch(ID).unwrap();
    assert!(world.hub.take_requests().is_empty());
}

#[test]
fn an_adapters_config_is_fetched_even_for_a_model_that_was_cached_without_it() {
    const ADAPTER: &str = "adapter_config.json";
    let world = World::new(Folder::tiny("llama").write(ADAPTER, "{}"));
    for _ in 0..2 {
        fs::remove_file(world.loader().fetch(ID).unwrap().join(ADAPTER)).unwrap();
    }
}

#[test]
fn a_failing_hub_does_not_make_a_chat_run_raw() {
    let world = without_the_template();
    world.hub.set_fault(Some((TEMPLATE, Fault::Status(400, ""))));
    assert_says(world.loader().fetch(ID), TEMPLATE);

    world.hub.set_fault(Some(("chat_template.json", Fault::Status(400, ""))));
    assert!(world.loader().fetch(ID).unwrap().join(TEMPLATE).is_file());
}

#[test]
fn a_cached_model_runs_when_the_hub_is_out_of_reach() {
    let world = without_the_template();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let loader = world.loader().endpoint(format!("http://{}", silent.local_addr().unwrap()));
    loader.timeout(std::time::Duration::from_millis(100)).fetch(ID).unwrap();

    world.hub.set_fault(Some(("config.json", Fault::Status(401, "x-error-code: GatedRepo\r\n"))));
    world.loader().fetch(ID).unwrap();
}

#[test]
fn the_template_for_tools_and_added_tokens_are_fetched() {
    let model = Folder::sentencepiece().set("added_tokens.json", json!({"<tool>": 322}));
    fs::create_dir(model.path().join("additional_chat_templates")).unwrap();
    let world = World::new(model.write("additional_chat_templates/tool_use.jinja", "{{ tools | length }}"));
    let folder = world.loader().fetch_tokenizer(ID).unwrap();
    assert!(
        folder.join("added_tokens.json").is_file() && folder.join("additional_chat_templates/tool_use.jinja").is_file()
    );
}

#[cfg(unix)]
#[test]
fn the_drafts_of_a_process_with_the_same_id_are_left_alone() {
    const DRAFTS: usize = 2000;
    let world = World::new(Folder::tiny("llama"));
    let snapshot = world.cached("snapshots").join(COMMIT);
    fs::create_dir_all(&snapshot).unwrap();
    fs::write(world.cached("theirs"), "their blob").unwrap();
    for count in 0..DRAFTS {
        let draft = snapshot.join(format!(".{}-{count}.tmp", std::process::id()));
        std::os::unix::fs::symlink(world.cached("theirs"), draft).unwrap();
    }
    world.loader().fetch(ID).unwrap();
    assert_eq!(fs::read_to_string(world.cached("theirs")).unwrap(), "their blob");
}
