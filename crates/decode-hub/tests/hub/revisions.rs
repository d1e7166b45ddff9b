//! A repository that gets a new commit.

use std::fs;

use crate::common::{Folder, assert_says};
use crate::gguf::{content, holding};
use crate::server::{COMMIT, Fault, ID, NEXT_COMMIT};
use crate::{WEIGHTS, World};

#[test]
fn a_file_from_an_earlier_commit_is_still_found() {
    let world = holding(&["m-Q4_K_M.gguf", "m-Q8_0.gguf"]);
    content(world.loader(), "Q4_K_M").unwrap();
    world.hub.push_commit();
    fs::write(world.model.path().join("m-Q4_K_M.gguf"), "newer").unwrap();
    content(world.loader(), "Q8_0").unwrap();
    assert_eq!(fs::read_to_string(world.cached("refs/main")).unwrap(), NEXT_COMMIT);
    assert_eq!(content(world.loader().offline(true), "Q4_K_M").unwrap(), "m-Q4_K_M.gguf");

    assert_eq!(content(world.loader().revision("main"), "Q4_K_M").unwrap(), "newer");
    assert_eq!(content(world.loader().offline(true), "Q4_K_M").unwrap(), "newer");
    assert_eq!(content(world.loader().revision(COMMIT).offline(true), "Q4_K_M").unwrap(), "m-Q4_K_M.gguf");
}

#[test]
fn a_file_of_another_revision_is_never_used() {
    let world = holding(&["m-Q4_K_M.gguf", "m-Q8_0.gguf"]);
    content(world.loader().revision("v1"), "Q4_K_M").unwrap();
    world.hub.push_commit();
    content(world.loader(), "Q8_0").unwrap();
    assert_says(content(world.loader().offline(true), "Q4_K_M"), "no whole model");
}

#[test]
fn naming_a_branch_updates_a_model_and_fetches_only_what_changed() {
    let world = World::new(Folder::tiny("llama"));
    let old = world.loader().fetch(ID).unwrap();
    world.hub.push_commit();
    assert_eq!(world.loader().fetch(ID).unwrap(), old);
    assert_eq!(world.loader().revision("main").offline(true).fetch(ID).unwrap(), old);

    world.hub.set_fault(Some((WEIGHTS, Fault::Status(503, ""))));
    assert_says(world.loader().revision("main").fetch(ID), "503");
    world.hub.set_fault(None);
    // A newer tokenizer alone does not hide the model that is whole.
    assert!(world.loader().revision("main").fetch_tokenizer(ID).unwrap().ends_with(NEXT_COMMIT));
    assert_eq!(world.loader().offline(true).fetch(ID).unwrap(), old);

    world.hub.take_requests();
    assert!(world.loader().revision("main").fetch(ID).unwrap().ends_with(NEXT_COMMIT));
    assert!(world.hub.take_requests().iter().all(|request| request.at_hub));
    assert!(world.loader().offline(true).fetch(ID).unwrap().ends_with(NEXT_COMMIT));
}
