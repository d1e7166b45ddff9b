use crate::{FnModel, Limits, Model, Node, NodeId, Result, Rows, TokenId};

/// A model whose logits after a sequence are `script(sequence)`. It claims to evaluate a whole tree in one pass, so
/// speculation runs on it.
pub fn scripted_model(
    vocab_size: usize,
    mut script: impl FnMut(&[TokenId]) -> Vec<f32>,
) -> FnModel<impl FnMut(&[TokenId]) -> Result<Vec<f32>>> {
    FnModel::with_limits(Limits::new(vocab_size).shape_independent(true), move |tokens| Ok(script(tokens)))
}

/// Logits in `[-4, 4) * scale` that are a hash of the whole sequence, and exact in `f32`.
#[derive(Clone, Debug)]
pub struct HashLogits {
    seed: u64,
    scale: f32,
    bias: Vec<f32>,
}

impl HashLogits {
    /// Rows of `vocab_size` logits, with scale 1 and no bias.
    pub fn new(seed: u64, vocab_size: usize) -> Self {
        Self { seed, scale: 1.0, bias: vec![0.0; vocab_size] }
    }

    /// Multiplies the logits, before the bias is added.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Adds `value` to one token's logit. Panics if the token is outside the vocabulary.
    #[must_use]
    pub fn bias(mut self, token: TokenId, value: f32) -> Self {
        self.bias[token as usize] += value;
        self
    }

    /// The logits after `tokens`.
    pub fn row(&self, tokens: &[TokenId]) -> Vec<f32> {
        let hash = mix(tokens.iter().fold(mix(self.seed), |hash, &token| mix(hash ^ u64::from(token))));
        let logit = |(id, bias)| ((mix(hash ^ id) >> 44) as f32 / 131_072.0 - 4.0) * self.scale + bias;
        (0..).zip(&self.bias).map(logit).collect()
    }

    /// A [`scripted_model`] with these logits.
    pub fn model(self) -> FnModel<impl FnMut(&[TokenId]) -> Result<Vec<f32>>> {
        scripted_model(self.bias.len(), move |tokens| self.row(tokens))
    }
}

/// One round of SplitMix64.
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

/// Wraps a model and notes the size of each call to it.
#[derive(Debug)]
pub struct Recorder<M> {
    model: M,
    calls: Vec<usize>,
}

impl<M: Model> Recorder<M> {
    /// Starts with no calls.
    pub fn new(model: M) -> Self {
        Self { model, calls: Vec::new() }
    }

    /// The number of nodes in each call so far.
    pub fn calls(&self) -> &[usize] {
        &self.calls
    }

    /// The wrapped model.
    pub fn model(&self) -> &M {
        &self.model
    }
}

impl<M: Model> Model for Recorder<M> {
    fn limits(&self) -> Limits {
        self.model.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.calls.push(nodes.len());
        self.model.extend(nodes)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.model.retain(tips)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.model.resume_point(node)
    }
}
