//! Multi-token prediction, as Qwen3.5 stores it. Its layer is like the target's last, so the family reads it.

use super::fit;
use crate::config::{Config, LayerKind};
use crate::families::Family;
use crate::weights::Tensors;
use crate::{Architecture, Attention, Block, Head, Mtp, Residual, Result};

/// The setting that says how many layers a head has.
pub(crate) const LAYERS: &str = "mtp_num_hidden_layers";

/// Whether these are the names of a head's tensors, in either kind of file, without a model's first layer.
pub(crate) fn is_alone<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> bool {
    let is_of_model = |name: &str| ["layers.0.", "h.0.", "blk.0."].iter().any(|start| name.starts_with(start));
    !names.clone().any(is_of_model) && names.any(|name| name.starts_with("mtp.") || name.contains(".nextn."))
}

/// Takes a head's tensors out of a file's, if it has any. A config can announce a head that was dropped.
///
/// Where there is a layer for each further token, only the first is kept, and it serves for them all.
pub(crate) fn take(config: &Config, tensors: &mut Tensors) -> Result<Option<Tensors>> {
    let announced = config.optional_size(LAYERS)?.unwrap_or(0);
    let (prefix, first) = if tensors.are_gguf() { ("blk.", config.layers()?) } else { ("mtp.layers.", 0) };
    let layer_of = |name: &str| name.strip_prefix(prefix)?.split_once('.')?.0.parse::<usize>().ok();
    tensors.discard(|name| layer_of(name).is_some_and(|layer| (first + 1..first + announced).contains(&layer)));
    let own = match tensors.are_gguf() {
        true => tensors.split_off(|name| announced > 0 && layer_of(name) == Some(first)),
        false if announced > 0 || tensors.contains("mtp.fc.weight") => {
            tensors.split_off(|name| name.starts_with("mtp."))
        }
        false => return Ok(None),
    };
    Ok((own.len() > 0).then_some(own))
}

/// `config` is that of the model that the head was made for.
pub(crate) fn read(family: &Family, config: &Config, tensors: Tensors, target: &Architecture) -> Result<Head> {
    fit::check("vocabulary size", config.size("vocab_size")?, target.vocab_size)?;
    fit::check("width", config.size("hidden_size")?, target.hidden)?;
    let layers = config.layers()?;
    fit::check("number of layers", layers, fit::layers(target).len())?;
    let (mirrored, ends_in_attention) = last_attention(target)?;
    let mut config = config.clone();
    if !ends_in_attention {
        config.set("layer_types", vec![LayerKind::Full.name(); layers]);
    }

    family.read_all(&config, tensors, |weights| {
        // GGUF files keep all of the head in the layer after the model's last.
        let (own, layer) = match weights.are_gguf() {
            true => (weights.layer(layers).at("mtp"), weights.layer(layers)),
            false => (weights.at("mtp"), weights.at("mtp").layer(0)),
        };
        let mut blocks = (family.read)(&config, &weights.mirroring(target, &layer))?.blocks;
        place_like(mirrored, &mut blocks)?;
        let (vocab_size, hidden) = (target.vocab_size, target.hidden);
        Ok(Head::Mtp(Mtp {
            embedding: own.optional_table("embed_tokens", vocab_size)?,
            embedding_norm: own.norm("pre_fc_norm_embedding")?,
            state_norm: own.norm("pre_fc_norm_hidden")?,
            fc: own.projection("fc", hidden, 2 * hidden, false)?,
            blocks,
            final_norm: own.norm("norm")?,
            output: own.optional_table("lm_head", vocab_size)?,
        }))
    })
}

/// The target's last attention, and whether that is in its last layer.
fn last_attention(target: &Architecture) -> Result<(&Attention, bool)> {
    let firsts = fit::layers(target).into_iter().rev().map(|layer| &target.blocks[layer.start].block);
    let found = firsts.enumerate().find_map(|(from_end, block)| match block {
        Block::Attention(attention) if target.positions.is_none() => Some((attention, from_end == 0)),
        _ => None,
    });
    found.ok_or_else(|| fit::for_another_model("this one has learned positions, or no attention"))
}

/// Checks the head's attention against the target's, and gives it the same positions.
fn place_like(mirrored: &Attention, blocks: &mut [Residual]) -> Result<()> {
    let Some(Block::Attention(attention)) = blocks.first_mut().map(|first| &mut first.block) else {
        return Err(fit::for_another_model("its layer has no attention"));
    };
    fit::check("number of attention heads", attention.heads, mirrored.heads)?;
    fit::check_keys((attention.kv_heads, attention.head_dim), mirrored)?;
    let kind = |attention: &Attention| match (&attention.gate, &attention.query_norm) {
        (Some(_), _) => "gated",
        (None, Some(_)) => "normalised",
        (None, None) => "plain",
    };
    fit::check("attention", kind(attention), kind(mirrored))?;
    (attention.rotary, attention.window) = (mirrored.rotary, mirrored.window);
    Ok(())
}
