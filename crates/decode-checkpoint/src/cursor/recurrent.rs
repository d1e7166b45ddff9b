use super::Weights;
use crate::config::Config;
use crate::{Convolution, DeltaNet, Mamba2, Result, ShortConv};

impl Weights<'_> {
    /// With LFM's names for its settings and tensors.
    pub(crate) fn short_conv(&self, config: &Config) -> Result<ShortConv> {
        let (hidden, bias) = (self.hidden, config.flag("conv_bias")?);
        Ok(ShortConv {
            input: self.projection("in_proj", 3 * hidden, hidden, bias)?,
            convolution: self.convolution("conv", hidden, config.size("conv_L_cache")?, bias)?,
            output: self.projection("out_proj", hidden, hidden, bias)?,
        })
    }

    /// With Qwen's names.
    pub(crate) fn delta_net(&self, config: &Config) -> Result<DeltaNet> {
        config.check_silu()?;
        let (key_heads, key_dim) = (config.size("linear_num_key_heads")?, config.size("linear_key_head_dim")?);
        let (value_heads, value_dim) = (config.size("linear_num_value_heads")?, config.size("linear_value_head_dim")?);
        let group = config.quotient("linear_num_value_heads", "linear_num_key_heads")?;
        let values = value_heads * value_dim;
        let channels = 2 * key_heads * key_dim + values;
        let [input, gate] =
            self.projections("in_proj_qkv_z", [("in_proj_qkv", channels), ("in_proj_z", values)], false)?;
        let [strength, step] =
            self.projections("in_proj_b_a", [("in_proj_b", value_heads), ("in_proj_a", value_heads)], false)?;
        // GGUF files reorder the value heads in every tensor, so that the key heads take turns.
        let key_head_of = |head| if self.are_gguf() { head % key_heads } else { head / group };
        Ok(DeltaNet {
            key_heads,
            key_dim,
            value_heads,
            value_dim,
            key_head_of: (0..value_heads).map(key_head_of).collect(),
            input,
            convolution: self.convolution("conv1d", channels, config.size("linear_conv_kernel_dim")?, false)?,
            step: step.plus(self.vector("dt_bias", value_heads)?),
            decay_rates: self.decay_rates(value_heads)?,
            strength,
            // This one is stored whole, even where the family's other norms are not.
            norm: self.norm_with(self.vector("norm.weight", value_dim)?),
            gate,
            output: self.projection("out_proj", self.hidden, values, false)?,
        })
    }

    /// With Granite's names, and `width` values in all its heads.
    pub(crate) fn mamba2(&self, config: &Config, width: usize) -> Result<Mamba2> {
        config.check_silu()?;
        let (heads, groups) = (config.size("mamba_n_heads")?, config.size("mamba_n_groups")?);
        config.quotient("mamba_n_heads", "mamba_n_groups")?;
        if !width.is_multiple_of(heads) {
            return Err(config.malformed("mamba_n_heads", format!("({heads}) does not divide the {width} values")));
        }
        let (state_dim, bias) = (config.size("mamba_d_state")?, config.flag("mamba_proj_bias")?);
        let channels = width + 2 * groups * state_dim;
        let outputs = [width, channels, heads];
        let [gate, input, step] = self.projection("in_proj", outputs.iter().sum(), self.hidden, bias)?.split(outputs);
        let norm_rows = if self.are_gguf() { groups } else { 1 };
        let norms = self.matrix("norm.weight", norm_rows, width / norm_rows)?.to_f32()?;
        let (taps, convolution_bias) = (config.size("mamba_d_conv")?, config.flag("mamba_conv_bias")?);
        Ok(Mamba2 {
            heads,
            head_dim: width / heads,
            groups,
            state_dim,
            input,
            convolution: self.convolution("conv1d", channels, taps, convolution_bias)?,
            step: step.plus(self.vector("dt_bias", heads)?),
            decay_rates: self.decay_rates(heads)?,
            skip: self.vector("D", heads)?,
            gate,
            norms: norms.chunks(width / groups).map(|weight| self.norm_with(weight.to_vec())).collect(),
            output: self.projection("out_proj", self.hidden, width, bias)?,
        })
    }

    fn convolution(&self, name: &str, channels: usize, taps: usize, bias: bool) -> Result<Convolution> {
        let module = self.at(name);
        let by_channel = module.matrix("weight", channels, taps)?.to_f32()?;
        let tap = |index| by_channel.iter().copied().skip(index).step_by(taps).collect();
        Ok(Convolution { taps: (0..taps).map(tap).collect(), bias: module.bias(channels, bias)? })
    }

    /// transformers stores the logarithms of their sizes, and GGUF files the rates themselves.
    fn decay_rates(&self, heads: usize) -> Result<Vec<f32>> {
        let stored = self.vector("A_log", heads)?;
        Ok(if self.are_gguf() { stored } else { stored.into_iter().map(|log| -log.exp()).collect() })
    }
}
