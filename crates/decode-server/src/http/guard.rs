//! What every request passes through, on its way in and out.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CONTENT_LENGTH, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{HEALTH, MESSAGES, json_response, sites};
use crate::app::App;
use crate::fault::{Fault, Result};
use crate::log::Visit;
use crate::reply::Streaming;

pub(super) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    // A path that matches no route is the client's own text.
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str);
    let visit = Arc::new(Visit::new(app.clone(), route));
    let is_anthropic =
        request.uri().path().starts_with(MESSAGES) || request.headers().contains_key("anthropic-version");
    let cors = app.options.sites.cors_headers(&request);

    let mut response = admit(&visit, request, next).await.into_response();
    let mut entry = visit.entry();
    entry.status = response.status().as_u16();
    if let Some(fault) = response.extensions_mut().remove::<Fault>() {
        entry.outcome = fault.code;
        response = refusal(&fault, is_anthropic, response);
    } else if response.extensions().get::<Streaming>().is_none() {
        entry.outcome = if response.status().is_success() { "ok" } else { "invalid_value" };
    }
    response.headers_mut().extend(cors);
    if let Ok(id) = HeaderValue::from_str(&entry.id) {
        response.headers_mut().insert(if is_anthropic { "request-id" } else { "x-request-id" }, id);
    }
    response
}

async fn admit(visit: &Arc<Visit>, mut request: Request, next: Next) -> Result<Response> {
    let options = &visit.app.options;
    if options.is_loopback() {
        options.sites.check(request.headers())?;
    }
    // A browser sends no key when it asks what it may send.
    if sites::is_preflight(&request) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    if request.uri().path() != HEALTH {
        let caller = options.keys.identify(request.headers())?;
        visit.entry().key = caller.number();
        request.extensions_mut().insert((visit.clone(), caller));
    }
    Ok(next.run(request).await)
}

/// Gives `bare`, which has the fault's status, its body.
fn refusal(fault: &Fault, is_anthropic: bool, bare: Response) -> Response {
    let (mut parts, _) = bare.into_parts();
    parts.headers.remove(CONTENT_LENGTH);
    match fault.status {
        StatusCode::UNAUTHORIZED => parts.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => parts.headers.insert(RETRY_AFTER, 1.into()),
        _ => None,
    };
    let body = if is_anthropic { fault.for_anthropic() } else { fault.for_openai() };
    (parts, json_response(&body)).into_response()
}
