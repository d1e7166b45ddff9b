use crate::TokenId;

/// A sequence so far: its prompt, then the tokens generated after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct History<'a> {
    tokens: &'a [TokenId],
    prompt_len: usize,
}

impl<'a> History<'a> {
    /// The first `prompt_len` of `tokens` are the prompt; all of them are if there are no more.
    pub fn new(tokens: &'a [TokenId], prompt_len: usize) -> Self {
        Self { tokens, prompt_len: prompt_len.min(tokens.len()) }
    }

    /// The prompt and the generated tokens, oldest first.
    pub fn tokens(&self) -> &'a [TokenId] {
        self.tokens
    }

    /// The prompt alone.
    pub fn prompt(&self) -> &'a [TokenId] {
        &self.tokens[..self.prompt_len]
    }

    /// The generated tokens alone.
    pub fn generated(&self) -> &'a [TokenId] {
        &self.tokens[self.prompt_len..]
    }
}
