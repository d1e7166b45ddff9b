//! GGUF's names for transformers' tensors.

/// The tensors outside the layers.
const OUTER: [(&str, &str); 3] = [("embed_tokens", "token_embd"), ("norm", "output_norm"), ("lm_head", "output")];

/// The tensors of a layer, by the ends of their names.
const IN_LAYER: [(&str, &str); 29] = [
    ("input_layernorm", "attn_norm"),
    ("q_proj", "attn_q"),
    ("k_proj", "attn_k"),
    ("v_proj", "attn_v"),
    ("qkv_proj", "attn_qkv"),
    ("o_proj", "attn_output"),
    ("q_norm", "attn_q_norm"),
    ("k_norm", "attn_k_norm"),
    ("self_attn.gate_proj", "attn_gate"),
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("gate", "ffn_gate_inp"),
    ("router", "ffn_gate_inp"),
    ("experts.gate_proj", "ffn_gate_exps.weight"),
    ("experts.up_proj", "ffn_up_exps.weight"),
    ("experts.gate_up_proj", "ffn_gate_up_exps.weight"),
    ("experts.down_proj", "ffn_down_exps.weight"),
    ("conv1d", "ssm_conv1d"),
    ("A_log", "ssm_a"),
    ("mtp.embed_tokens", "nextn.embed_tokens"),
    ("mtp.pre_fc_norm_embedding", "nextn.enorm"),
    ("mtp.pre_fc_norm_hidden", "nextn.hnorm"),
    ("mtp.fc", "nextn.eh_proj"),
    ("mtp.norm", "nextn.shared_head_norm"),
    ("mtp.lm_head", "nextn.shared_head_head"),
];

/// What GGUF calls the tensor `name`. The family's `own` names come first. An ending `.weight` or `.bias` stays.
pub(super) fn in_gguf(name: &str, own: &[(&str, &str)]) -> Option<String> {
    let (module, ending) = match name.rsplit_once('.') {
        Some((module, "weight" | "bias")) => name.split_at(module.len()),
        _ => (name, ""),
    };
    let Some(in_layers) = module.strip_prefix("layers.").or(module.strip_prefix("h.")) else {
        let (_, stored) = own.iter().chain(&OUTER).find(|(known, _)| *known == module)?;
        return Some(format!("{stored}{ending}"));
    };
    let (index, _) = in_layers.split_once('.')?;
    let ends_it = |known: &str| in_layers.strip_suffix(known).is_some_and(|start| start.ends_with('.'));
    let (_, stored) = own.iter().chain(&IN_LAYER).find(|(known, _)| ends_it(known))?;
    Some(format!("blk.{index}.{stored}{ending}"))
}
