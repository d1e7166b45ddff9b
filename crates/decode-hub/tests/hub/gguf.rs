//! `OWNER/REPO:QUANT`.

use std::fs;

use decode_hub::Hub;

use crate::World;
use crate::common::{Folder, assert_says};
use crate::server::{Fault, ID};

const PARTS: [&str; 2] = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"];

/// Each file holds its own name.
fn repository() -> World {
    let model = Folder::tiny("llama").remove("config.json");
    fs::create_dir(model.path().join("Q8_0")).unwrap();
    let files = ["m-q4_k_m.gguf", "m-q4_k_s.gguf"].into_iter().chain(PARTS);
    World::new(files.fold(model, |model, file| model.write(file, file)))
}

#[test]
fn only_the_named_file_is_fetched_and_then_found_offline() {
    let world = repository();
    let name = format!("{ID}:Q4_K_M");
    assert!(Hub::names_gguf(&name) && !Hub::names_gguf(ID));
    assert_says(world.loader().offline(true).fetch(&name), "HF_HUB_OFFLINE");
    let path = world.loader().fetch(&name).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "m-q4_k_m.gguf");
    assert_eq!(fs::read_dir(world.cached("blobs")).unwrap().count(), 1);

    world.hub.take_requests();
    assert_eq!(world.loader().fetch(&name).unwrap(), path);
    assert_eq!(world.loader().offline(true).fetch(&name).unwrap(), path);
    assert!(world.hub.take_requests().is_empty());
}

#[test]
fn a_split_model_counts_only_with_all_its_parts() {
    let world = repository();
    let name = format!("{ID}:q8_0");
    world.loader().fetch(format!("{ID}:q4_k_s")).unwrap();
    world.hub.set_fault(Some((PARTS[1], Fault::Status(400, ""))));
    assert_says(world.loader().fetch(&name), PARTS[1]);
    assert_says(world.loader().offline(true).fetch(&name), "no whole model");

    world.hub.set_fault(None);
    let first = world.loader().fetch(&name).unwrap();
    assert_eq!(fs::read_to_string(&first).unwrap(), PARTS[0]);
    assert_eq!(fs::read_to_string(first.with_file_name("m-Q8_0-00002-of-00002.gguf")).unwrap(), PARTS[1]);
    assert_eq!(world.loader().offline(true).fetch(&name).unwrap(), first);
}

#[test]
fn errors_list_what_the_repository_has() {
    let world = repository();
    assert_says(world.loader().fetch(format!("{ID}:Q4_K")), "`Q4_K`; it has Q8_0, q4_k_m, q4_k_s");
    assert_says(world.loader().fetch(ID), "owner/model:QUANT, where QUANT is one of Q8_0, q4_k_m, q4_k_s");
    assert_says(world.loader().fetch("owner/other:Q8_0"), "no such model");
}
