//! `/v1/models` and `/health`. One answer has the fields of both APIs.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};

use crate::app::App;
use crate::fault::{Fault, Result};
use crate::http::json_response;

pub(crate) async fn health(State(app): State<Arc<App>>) -> Result<Response> {
    if !app.engine.is_open() {
        return Err(decode_engine::Error::Stopped.into());
    }
    Ok(json_response(&json!({"status": "ok"})))
}

pub(crate) async fn list(State(app): State<Arc<App>>) -> Response {
    let name = &app.options.model_name;
    let list = json!({"object": "list", "data": [model(&app)], "has_more": false, "first_id": name, "last_id": name});
    json_response(&list)
}

pub(crate) async fn one(State(app): State<Arc<App>>, Path(name): Path<String>) -> Result<Response> {
    let ours = &app.options.model_name;
    if name != *ours {
        return Err(Fault::new(StatusCode::NOT_FOUND, "model_not_found", format!("the only model here is {ours}")));
    }
    Ok(json_response(&model(&app)))
}

fn model(app: &App) -> Value {
    let (name, context) = (&app.options.model_name, context(app));
    json!({
        "id": name,
        "object": "model",
        "created": app.started,
        "owned_by": "decode",
        "max_model_len": context,
        "type": "model",
        "display_name": name,
        // Anthropic's API writes this where the day of a model's release is not known.
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": context,
    })
}

/// The model's context, if it has a bound.
pub(crate) fn context(app: &App) -> Option<usize> {
    Some(app.engine.context()).filter(|&tokens| tokens < usize::MAX)
}
