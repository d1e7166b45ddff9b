//! `OWNER/REPO:QUANT`.

use std::fs;

use decode_hub::{Head, Hub};

use crate::World;
use crate::common::{Folder, assert_says};
use crate::server::{COMMIT, Fault, ID};

const PARTS: [&str; 2] = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"];

fn repository() -> World {
    holding(&["m-q4_k_m.gguf", "m-q4_k_s.gguf", PARTS[0], PARTS[1]])
}

/// Each file holds its own name.
pub(crate) fn holding(files: &[&str]) -> World {
    let model = Folder::tiny("llama").remove("config.json");
    fs::create_dir(model.path().join("Q8_0")).unwrap();
    World::new(files.iter().fold(model, |model, file| model.write(file, file)))
}

/// What the file of a quantisation holds.
pub(crate) fn content(hub: Hub, quantisation: &str) -> decode_hub::Result<String> {
    Ok(fs::read_to_string(hub.fetch(format!("{ID}:{quantisation}"))?).unwrap())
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

#[test]
fn a_name_means_the_same_file_whatever_is_cached() {
    for (plain, other, its_name) in
        [("m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "UD-Q4_K_M"), ("m-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf", "mtp-Q4_K_M")]
    {
        for keeps_listing in [true, false] {
            let world = holding(&[plain, other]);
            assert_eq!(content(world.loader(), its_name).unwrap(), other);
            if !keeps_listing {
                fs::remove_dir_all(world.cached(".decode")).unwrap();
            }
            assert_eq!(content(world.loader().offline(true), its_name).unwrap(), other);
            assert_says(content(world.loader().offline(true), "Q4_K_M"), "no whole model");
            assert_eq!(content(world.loader(), "Q4_K_M").unwrap(), plain);
        }
    }
}

#[test]
fn a_name_for_several_files_is_refused_though_only_one_is_cached() {
    let world = holding(&["small-Q8_0.gguf", "large-Q8_0.gguf"]);
    content(world.loader(), "small-Q8_0").unwrap();
    assert_says(content(world.loader(), "Q8_0"), "several GGUF files");

    fs::remove_dir_all(world.cached(".decode")).unwrap();
    assert_says(content(world.loader(), "Q8_0"), "several GGUF files");

    // Python's `huggingface_hub` keeps a listing of its own.
    fs::remove_dir_all(world.cached(".decode")).unwrap();
    fs::create_dir(world.cached("trees")).unwrap();
    let tree = r#"{"format_version": 1, "files": {"small-Q8_0.gguf": {}, "large-Q8_0.gguf": {}}}"#;
    fs::write(world.cached(format!("trees/{COMMIT}.json")), tree).unwrap();
    assert_says(content(world.loader().offline(true), "Q8_0"), "no whole model");
}

#[test]
fn a_files_name_may_hold_what_a_url_may_not() {
    for file in ["m+x-Q8_0.gguf", "My Model Q8_0.gguf", "m (100%)#é@?-Q8_0.gguf"] {
        let world = holding(&[file]);
        assert_eq!(content(world.loader(), "Q8_0").unwrap(), file);
        assert_eq!(content(world.loader().offline(true), file).unwrap(), file);
    }
}

#[test]
fn any_part_of_a_split_model_gives_the_first() {
    let world = repository();
    let [first, second] = PARTS.map(|part| world.model.path().join(part));
    assert_eq!(world.loader().fetch(&second).unwrap(), first);
    assert_eq!(content(world.loader(), PARTS[1]).unwrap(), PARTS[0]);
    fs::remove_file(first).unwrap();
    assert_says(world.loader().fetch(&second), "00001-of-00002.gguf is missing");
}

#[test]
fn a_head_is_fetched_only_when_it_is_asked_for() {
    const HEAD: &str = "mtp-m-Q8_0.gguf";
    let world = holding(&["m-Q4_K_M.gguf", HEAD, "mtp-m-BF16.gguf"]);
    let (name, file) = (format!("{ID}:Q4_K_M"), world.model.path().join("m-Q4_K_M.gguf"));
    world.loader().fetch(&name).unwrap();
    assert_says(world.loader().offline(true).fetch_head(&name, Head::Mtp), "HF_HUB_OFFLINE");
    assert_eq!(world.loader().offline(true).fetch_head_in_reach(&name, Head::Mtp).unwrap(), None);
    world.hub.fail(100, HEAD, Fault::Status(500, ""));
    assert_says(world.loader().fetch_head_in_reach(&name, Head::Mtp), "500");
    world.hub.set_fault(None);

    let head = world.loader().fetch_head(&name, Head::Mtp).unwrap().unwrap();
    assert_eq!(fs::read_to_string(&head).unwrap(), HEAD);
    assert_eq!(world.loader().offline(true).fetch_head(&name, Head::Mtp).unwrap(), Some(head));
    assert_eq!(world.loader().fetch_head(&name, Head::Eagle3).unwrap(), None);
    assert_eq!(world.loader().fetch_head(&file, Head::Mtp).unwrap(), Some(file.with_file_name(HEAD)));
}
