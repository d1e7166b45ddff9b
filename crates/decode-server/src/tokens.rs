//! `/tokenize` and `/detokenize`, with the fields of both llama.cpp's server and vLLM.

use axum::response::Response;
use decode_engine::TokenId;
use serde_json::{Value, json};

use crate::fault::{Fault, Result};
use crate::http::{Post, json_response};
use crate::models;
use crate::request::Body;

pub(crate) async fn tokenize(post: Post) -> Result<Response> {
    post.prepare(|mut body| {
        let app = body.app.clone();
        let with_pieces = body.fields.flag("with_pieces")?;
        let tokens =
            if body.fields.has("messages") { app.engine.prompt_tokens(&body.request()?)? } else { of_text(body)? };
        let described = |&id: &TokenId| {
            let bytes = app.engine.tokenizer().bytes(id);
            json!({"id": id, "piece": str::from_utf8(bytes).map_or_else(|_| Value::from(bytes), Value::from)})
        };
        let list: Value = if with_pieces { tokens.iter().map(described).collect() } else { tokens.as_slice().into() };
        Ok(json_response(&json!({"tokens": list, "count": tokens.len(), "max_model_len": models::context(&app)})))
    })
    .await
}

fn of_text(Body { mut fields, app, .. }: Body) -> Result<Vec<TokenId>> {
    let (text, is_prompt) = match (fields.take::<String>("content")?, fields.take::<String>("prompt")?) {
        (Some(text), None) => (text, false),
        (None, Some(text)) => (text, true),
        _ => return Err(Fault::invalid("content", "give one of content, prompt and messages")),
    };
    let adds_special = fields.take("add_special")?.or(fields.take("add_special_tokens")?).unwrap_or(is_prompt);
    fields.allow_only("parse_special", true)?;
    fields.pass_over(&["model"]);
    fields.finish()?;
    Ok(app.engine.tokenize(&text, adds_special)?)
}

pub(crate) async fn detokenize(post: Post) -> Result<Response> {
    post.prepare(|Body { mut fields, app, .. }| {
        let tokens: Vec<TokenId> = fields.require("tokens")?;
        let skips_special = fields.flag("skip_special_tokens")?;
        fields.pass_over(&["model"]);
        fields.finish()?;
        let text = app.engine.detokenize(&tokens, skips_special)?;
        Ok(json_response(&json!({"content": text, "prompt": text})))
    })
    .await
}
