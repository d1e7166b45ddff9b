"""The smallest configs that switch on every block and setting that each family's real models use."""

from typing import Any

Config = dict[str, Any]
VOCAB, HIDDEN, EOS = 384, 32, 1

BASE = {
    "vocab_size": VOCAB,
    "bos_token_id": 0,
    "eos_token_id": EOS,
    "pad_token_id": 2,
    "hidden_size": HIDDEN,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 512,
    "tie_word_embeddings": True,
}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
ROUTED = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
WINDOWS = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 32.0, "original_max_position_embeddings": 16}
GEMMA4 = {"model_type": "gemma4_text", "head_dim": 16, "global_head_dim": 32, "final_logit_softcapping": 12.0}
QWEN3_5 = {
    **HEADS,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e5, "mrope_section": [1, 1, 0]},
}

OWN: dict[str, Config] = {
    "gemma3": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "head_dim": 16,
        "query_pre_attn_scalar": 16,
        "sliding_window": 7,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gemma4": {
        **GEMMA4,
        "num_hidden_layers": 4,
        "sliding_window": 7,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "vocab_size_per_layer_input": VOCAB,
        "hidden_size_per_layer_input": 8,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
    },
    "gemma4_moe": {
        **GEMMA4,
        **WINDOWS,
        "num_key_value_heads": 2,
        "num_global_key_value_heads": 1,
        "hidden_size_per_layer_input": 0,
        "attention_k_eq_v": True,
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 32,
    },
    "gpt_oss": {**HEADS, **WINDOWS, **LOCAL_EXPERTS, "rope_parameters": {**YARN, "truncate": False}},
    "granitemoehybrid": {
        **LOCAL_EXPERTS,
        "embedding_multiplier": 6.0,
        "logits_scaling": 0.5,
        "residual_multiplier": 0.9,
        "attention_multiplier": 0.1,
        "shared_intermediate_size": 64,
        "position_embedding_type": "nope",
        "layer_types": ["mamba", "attention"],
        "mamba_n_heads": 4,
        "mamba_n_groups": 2,
        "mamba_d_state": 16,
    },
    "lfm2_moe": {**ROUTED, "layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "lfm3": {
        **HEADS,
        "num_hidden_layers": 3,
        "sliding_window": 7,
        "layer_types": ["sliding_attention", "conv", "full_attention"],
    },
    "ministral3": {
        **HEADS,
        "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3},
    },
    "muse_glimmer": {
        **HEADS,
        **WINDOWS,
        "model_type": "muse_glimmer_text",
        "output_multiplier": 0.8,
        "tie_word_embeddings": False,
    },
    "phi3": {
        "original_max_position_embeddings": 256,
        "sliding_window": 21,
        "rope_parameters": {
            "rope_type": "longrope",
            "rope_theta": 1e4,
            "partial_rotary_factor": 0.75,
            "short_factor": [1 + pair / 4 for pair in range(6)],
            "long_factor": [1.0 + pair for pair in range(6)],
        },
    },
    "qwen3_5": {**QWEN3_5, "model_type": "qwen3_5_text", "tie_word_embeddings": False},
    "qwen3_5_moe": {**QWEN3_5, **ROUTED, "model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 32},
    "qwen3_moe": {**HEADS, **ROUTED, "norm_topk_prob": True},
    "smollm3": {"no_rope_layer_interval": 2},
}
CONFIGS = {name: {**BASE, "model_type": name, **own} for name, own in OWN.items()}
