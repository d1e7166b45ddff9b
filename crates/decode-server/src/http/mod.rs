//! HTTP itself: connections, who may ask, and which endpoint answers.

mod connections;
mod guard;
mod intake;
mod keys;
mod sites;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Serialize;

pub(crate) use self::connections::serve;
pub(crate) use self::intake::{Intake, Post};
pub(crate) use self::keys::{ApiKeys, Caller};
pub(crate) use self::sites::Sites;
use crate::app::App;
use crate::fault::Fault;
use crate::reply::generate;
use crate::{anthropic, metrics, models, openai, tokens};

const HEALTH: &str = "/health";
const MESSAGES: &str = "/v1/messages";

fn router(app: Arc<App>) -> Router {
    let unknown = async || {
        let advice = "there is no such endpoint; OpenAI's clients need /v1 at the end of their base URL, and \
                      Anthropic's need it left out";
        Fault::new(StatusCode::NOT_FOUND, "not_found", advice)
    };
    let wrong_method =
        async || Fault::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "this endpoint takes another method");
    Router::new()
        .route("/v1/chat/completions", post(generate::<openai::Chat>))
        .route("/v1/completions", post(generate::<openai::Completions>))
        .route("/v1/responses", post(generate::<openai::Responses>))
        .route(MESSAGES, post(generate::<anthropic::Messages>))
        .route("/v1/messages/count_tokens", post(anthropic::count_tokens))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*name}", get(models::one))
        .route("/tokenize", post(tokens::tokenize))
        .route("/detokenize", post(tokens::detokenize))
        .route("/metrics", get(metrics::report))
        .route(HEALTH, get(models::health))
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}

pub(crate) fn json_response(value: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, "application/json")], json_text(value)).into_response()
}

pub(crate) fn json_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key that we write is a string")
}
