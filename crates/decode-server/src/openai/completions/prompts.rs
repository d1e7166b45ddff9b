//! The four forms of `prompt`: a text or a list of token ids, and a list of either.

use decode_engine::{Key, Request, TokenId};
use serde::Deserialize;
use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::request::Body;

/// The prompts of one body, and their sequences, take places in the queue and memory until the last has ended.
const MAX_PROMPTS: usize = 128;
const MAX_SEQUENCES: usize = 1024;

pub(super) struct Prompt {
    pub(super) text: String,
    /// Empty unless they are to be scored.
    pub(super) tokens: Vec<TokenId>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text, a list of token ids, or a list of either")]
enum Forms {
    One(Form),
    Many(Vec<Form>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Form {
    Text(String),
    Tokens(Vec<TokenId>),
}

pub(super) fn read(body: &mut Body, scores_prompts: bool) -> Result<Vec<(Prompt, Request)>> {
    let forms = match body.fields.require("prompt")? {
        Forms::One(form) => vec![form],
        Forms::Many(forms) => forms,
    };
    if forms.len() > MAX_PROMPTS || forms.len() * body.sequences > MAX_SEQUENCES {
        let problem = format!("the limit is {MAX_PROMPTS} prompts, with {MAX_SEQUENCES} sequences in all");
        return Err(Fault::invalid("prompt", problem));
    }
    body.fields.refuse(&[Key::PromptIds.name()], "give the token ids as prompt")?;
    body.note_origin("prompt", Key::PromptIds);
    body.suggest(Key::Chat, false);
    let (settings, engine) = (body.request()?, &body.app.engine);
    let blame = |error| body.blame(Fault::from(error).renamed("tokens", "prompt"));

    let one = |form| {
        let (key, value, text): (_, Value, _) = match form {
            Form::Text(text) => (Key::Prompt, text.as_str().into(), text),
            Form::Tokens(tokens) => {
                let text = engine.detokenize(&tokens, false).map_err(blame)?;
                (Key::PromptIds, tokens.into(), text)
            }
        };
        let request = settings.clone().key(key, value);
        let tokens = if scores_prompts { engine.prompt_tokens(&request).map_err(blame)? } else { Vec::new() };
        Ok((Prompt { text, tokens }, request))
    };
    forms.into_iter().map(one).collect()
}
