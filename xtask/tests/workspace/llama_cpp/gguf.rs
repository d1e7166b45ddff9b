//! The models that the tests need: a Llama checkpoint converted, or random weights of another architecture.

use decode_checkpoint::Checkpoint;
use decode_core::Rng;
use serde_json::json;

use crate::writer::{F16, F32, Gguf, Tensor};

impl Gguf {
    pub(crate) fn llama(checkpoint: &Checkpoint) -> Self {
        Self::convert(checkpoint, F16)
    }

    /// A recurrent model with the tokenizer and width of `like`.
    pub(crate) fn mamba(like: &Checkpoint) -> Self {
        let (hidden, conv, state, rank) = (like.architecture().hidden, 4, 16, 8);
        let inner = 2 * hidden;
        let sizes = json!({"block_count": 2, "ssm.conv_kernel": conv, "ssm.inner_size": inner, "ssm.state_size": state, "ssm.time_step_rank": rank});
        Self::with_sizes_of(like, "mamba").set_all("mamba", sizes).random(
            like,
            &[
                ("attn_norm.weight", &[hidden]),
                ("ssm_in.weight", &[hidden, 2 * inner]),
                ("ssm_conv1d.weight", &[conv, inner]),
                ("ssm_conv1d.bias", &[inner]),
                ("ssm_x.weight", &[inner, rank + 2 * state]),
                ("ssm_dt.weight", &[rank, inner]),
                ("ssm_dt.bias", &[inner]),
                ("ssm_a", &[state, inner]),
                ("ssm_d", &[inner]),
                ("ssm_out.weight", &[inner, hidden]),
            ],
        )
    }

    /// A model whose layers attend to the last `window` tokens.
    pub(crate) fn gemma3(like: &Checkpoint, window: usize) -> Self {
        let hidden = like.architecture().hidden;
        let (norm, square, head) = (&[hidden][..], &[hidden, hidden][..], &[hidden / 3][..]);
        let sizes = json!({"block_count": 2, "feed_forward_length": hidden, "attention.head_count": 3, "attention.sliding_window": window});
        let mut layer = vec![("attn_q_norm.weight", head), ("attn_k_norm.weight", head)];
        layer.extend(
            ["attn_norm.weight", "post_attention_norm.weight", "ffn_norm.weight", "post_ffw_norm.weight"]
                .map(|name| (name, norm)),
        );
        layer.extend(
            ["attn_q.weight", "attn_k.weight", "attn_v.weight", "attn_output.weight"].map(|name| (name, square)),
        );
        layer.extend(["ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"].map(|name| (name, square)));
        Self::with_sizes_of(like, "gemma3").set_all("gemma3", sizes).random(like, &layer)
    }

    fn random(mut self, like: &Checkpoint, layer: &[(&str, &[usize])]) -> Self {
        let (mut rng, model) = (Rng::new(1), like.architecture());
        self.matrix("token_embd", &model.embedding, F16);
        self.vector("output_norm.weight", &model.final_norm.weight);
        for (index, (name, shape)) in (0..2).flat_map(|index| layer.iter().map(move |tensor| (index, tensor))) {
            // A state decays only with a negative rate.
            let centre = if name.contains("norm") { 1.0 } else { -f32::from(*name == "ssm_a") };
            let number = |_| centre + (rng.uniform() as f32 - 0.5) * 3.0 / (shape[0] as f32).sqrt();
            let values: Vec<_> = (0..shape.iter().product()).map(number).collect();
            self.tensors.insert(format!("blk.{index}.{name}"), Tensor::new(shape, F32, &values));
        }
        self
    }
}
