use decode_checkpoint::{Checkpoint, DraftFiles, Error, Head, Loader};
use serde_json::json;

use super::{assert_same_blocks, assert_same_heads, editable, family, keeping, without_head};
use crate::common::{Folder, assert_says, read_json};
use crate::gguf::writer::{F32, Tensor};
use crate::weights::{append, stored};

const APART: &str = "mtp-qwen3_5.gguf";

fn alone(folder: Folder) -> Folder {
    keeping(folder, |name| name.starts_with("mtp.")).remove("tokenizer.json")
}

/// With a head whose layer is a copy of the model's last, and whose norms are copies of the model's final one.
fn with_mirrored_head(folder: Folder) -> Folder {
    let config = read_json(&folder.path().join("config.json"));
    let text = config.get("text_config").unwrap_or(&config);
    let last = format!("layers.{}.", text["num_hidden_layers"].as_u64().unwrap() - 1);
    let hidden = text["hidden_size"].as_u64().unwrap() as usize;
    folder.edit_weights(|header, data| {
        for (name, entry) in header.clone().into_iter().filter(|(name, _)| !name.contains("vision")) {
            let copies = match name.split_once(&last) {
                Some((_, part)) => vec![format!("layers.0.{part}")],
                None if name.ends_with("model.norm.weight") => {
                    ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"].map(|norm| format!("{norm}.weight")).into()
                }
                None => continue,
            };
            let bytes = stored(header, data, &name);
            copies.iter().for_each(|copy| append(header, data, &format!("mtp.{copy}"), entry.clone(), &bytes));
        }
        let entry = json!({"dtype": "F32", "shape": [hidden, 2 * hidden]});
        append(header, data, "mtp.fc.weight", entry, &vec![0; 8 * hidden * hidden]);
    })
}

#[test]
fn a_head_is_the_same_inside_a_gguf_file_beside_one_and_in_a_folder_of_its_own() {
    for name in ["qwen3_5", "qwen3_5_moe"] {
        let (expected, file) = (Checkpoint::open(family(name)).unwrap(), family(&format!("{name}.gguf")));
        assert_same_heads(&Checkpoint::open(&file).unwrap(), &expected);
        for model in [family(name), file] {
            assert!(without_head(&model).head().is_none());
            assert_same_heads(&without_head(model).with_head(alone(Folder::family(name)).path()).unwrap(), &expected);
        }
    }
    let attached = without_head(family("qwen3_5")).with_head(family(APART)).unwrap();
    assert_same_heads(&attached, &Checkpoint::open(family("qwen3_5")).unwrap());
}

#[test]
fn a_head_mirrors_the_last_layer_of_any_family_with_plain_attention() {
    let tiny = ["llama", "qwen2", "qwen3"].map(|name| (name, Folder::tiny as fn(&str) -> Folder));
    let others = ["gemma3", "gpt_oss", "ministral3", "muse_glimmer", "phi3", "qwen3_moe", "smollm3"];
    for (name, copy) in tiny.into_iter().chain(others.map(|name| (name, Folder::family as _))) {
        println!("{name}");
        let head = alone(with_mirrored_head(copy(name)));
        let checkpoint = copy(name).open().unwrap().with_head(head.path()).unwrap();
        let (model, Some(Head::Mtp(head))) = (checkpoint.architecture(), checkpoint.head()) else { panic!() };
        assert_same_blocks(model, &head.blocks, &model.blocks[model.blocks.len() - 2..]);
        assert_eq!(head.state_norm.weight, model.final_norm.weight);
    }
}

#[test]
fn a_head_is_told_from_a_model_and_is_not_taken_for_one() {
    let folder = alone(Folder::family("qwen3_5_moe"));
    for head in [folder.path().to_owned(), family(APART)] {
        assert_eq!(Loader::new().fetch_draft(&head).unwrap(), DraftFiles::Head(head.clone()));
        assert!(matches!(Checkpoint::open(head), Err(Error::HeadAsModel { .. })));
    }
    for model in [family("qwen3_5_moe"), family("qwen3_5_moe.gguf")] {
        assert_eq!(Loader::new().fetch_draft(&model).unwrap(), DraftFiles::Model(model));
    }
    assert_says(without_head(family("qwen3_5")).with_head(family("smollm3")), "there is none in it");
}

#[test]
fn a_head_that_is_announced_and_was_dropped_is_left_out() {
    let folder = keeping(Folder::family("qwen3_5_moe"), |name| !name.starts_with("mtp."));
    assert!(folder.open().unwrap().head().is_none());
    let mut gguf = editable(&family("qwen3_5_moe.gguf"));
    gguf.tensors.retain(|name, _| !name.starts_with("blk.2."));
    assert!(Checkpoint::open(gguf.write()).unwrap().head().is_none());
}

#[test]
fn of_several_layers_the_first_serves() {
    let folder = Folder::family("qwen3_5").config(json!({"mtp_num_hidden_layers": 2})).edit_weights(|header, data| {
        append(header, data, "mtp.layers.1.input_layernorm.weight", json!({"dtype": "F32", "shape": [1]}), &[0; 4]);
    });
    assert_same_heads(&folder.open().unwrap(), &Checkpoint::open(family("qwen3_5")).unwrap());
    assert_says(folder.config(json!({"mtp_num_hidden_layers": 1})).open(), "`mtp.layers.1.input_layernorm.weight`");
}

#[test]
fn a_head_can_have_its_own_embedding_and_output() {
    let mut gguf = editable(&family(APART));
    for (name, value) in [("embed_tokens", 1.0), ("shared_head_head", 2.0)] {
        gguf.tensors.insert(format!("blk.2.nextn.{name}.weight"), Tensor::new(&[32, 384], F32, &[value; 32 * 384]));
    }
    let checkpoint = without_head(family("qwen3_5")).with_head(gguf.write()).unwrap();
    let Some(Head::Mtp(head)) = checkpoint.head() else { panic!() };
    assert_eq!([&head.embedding, &head.output].map(|own| own.as_ref().unwrap().to_f32().unwrap()[0]), [1.0, 2.0]);
}

#[test]
fn each_missing_or_misshapen_tensor_is_refused_by_name() {
    let (header, _) = Folder::family("qwen3_5").weights("model.safetensors");
    for lost in header.keys().filter(|name| name.starts_with("mtp.")) {
        let folder = keeping(Folder::family("qwen3_5"), |name| name != lost);
        assert_says(folder.open(), &format!("cannot be used: it has no tensor `{lost}`"));
        assert!(without_head(folder.path()).head().is_none());
    }
    let whole = editable(&family("qwen3_5_moe.gguf"));
    for name in whole.tensors.keys().filter(|name| name.starts_with("blk.2.")) {
        for replacement in [None, Some(Tensor::new(&[3], F32, &[0.0; 3]))] {
            let mut gguf = whole.clone();
            gguf.tensors.remove(name);
            gguf.tensors.extend(replacement.map(|tensor| (name.clone(), tensor)));
            let error = Checkpoint::open(gguf.write()).unwrap_err();
            assert!(matches!(&error, Error::BadHead { problem, .. } if problem.contains(name)), "{name}: {error}");
        }
    }
}

#[test]
fn a_head_for_another_model_is_refused() {
    let attach = |keys| without_head(family("qwen3_5")).with_head(alone(Folder::family("qwen3_5")).config(keys).path());
    assert_says(
        attach(json!({"vocab_size": 400})),
        "another model: its vocabulary size is 400, and the model's is 384",
    );
    assert_says(attach(json!({"hidden_size": 64})), "its width is 64");
    assert_says(attach(json!({"num_hidden_layers": 1})), "its number of layers is 1");
    let onto = |name| without_head(family(name)).with_head(family(APART));
    assert_says(onto("smollm3"), "its number of attention heads is 4");
    assert_says(onto("qwen3_moe"), "its attention is gated");
}

#[test]
fn a_file_beside_the_model_must_fit_if_it_is_a_head() {
    let read = |name| std::fs::read(family(name)).unwrap();
    let folder = Folder::family("smollm3").write("m.gguf", read("smollm3.gguf")).write("mtp-m.gguf", read(APART));
    let model = folder.path().join("m.gguf");
    assert_says(Checkpoint::open(&model), "mtp-m.gguf cannot be used");
    assert!(without_head(&model).head().is_none());
    let _folder = folder.write("mtp-m.gguf", read("qwen3_5_moe.gguf"));
    assert!(Checkpoint::open(&model).unwrap().head().is_none());
}
