//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

use crate::LogEntry;
use crate::app::App;
use crate::fault::{Fault, Result};

const SECONDS: [f64; 14] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 60.0, 150.0, 600.0];

pub(crate) struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    prompt_tokens: IntCounter,
    cached_tokens: IntCounter,
    pub(crate) generated_tokens: IntCounter,
    drafted: IntCounter,
    accepted: IntCounter,
    first_token: Histogram,
    duration: Histogram,
    running: IntGauge,
    waiting: IntGauge,
    cache_tokens: IntGauge,
    cache_capacity: IntGauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        let named = |name: &str, help: &str| Opts::new(name, help).namespace("decode");
        let counter = |name, help| added(&registry, IntCounter::with_opts(named(name, help)));
        let gauge = |name, help| added(&registry, IntGauge::with_opts(named(name, help)));
        let seconds = |name, help| {
            added(&registry, Histogram::with_opts(HistogramOpts::from(named(name, help)).buckets(SECONDS.into())))
        };
        let requests = named("requests_total", "Requests that have ended.");
        Self {
            requests: added(&registry, IntCounterVec::new(requests, &["route", "status", "outcome"])),
            prompt_tokens: counter("prompt_tokens_total", "Tokens of the prompts that were answered."),
            cached_tokens: counter("cached_tokens_total", "Prompt tokens that were found in the cache."),
            generated_tokens: counter("generated_tokens_total", "Tokens that were generated."),
            drafted: counter("drafted_tokens_total", "Guesses that the model checked."),
            accepted: counter("accepted_tokens_total", "Guesses that the model agreed with."),
            first_token: seconds("time_to_first_token_seconds", "From a request's headers to its first token."),
            duration: seconds("request_duration_seconds", "From a request's headers to its last token."),
            running: gauge("requests_running", "Requests in the batch."),
            waiting: gauge("requests_waiting", "Requests in the queue."),
            cache_tokens: gauge("cache_tokens", "Tokens in the KV cache, those of finished chats included."),
            cache_capacity: gauge("cache_capacity_tokens", "The most that the KV cache holds, or 0 for no bound."),
            registry,
        }
    }

    pub(crate) fn record(&self, entry: &LogEntry) {
        self.requests.with_label_values(&[entry.route.as_str(), &entry.status.to_string(), entry.outcome]).inc();
        self.prompt_tokens.inc_by(entry.prompt_tokens as u64);
        self.cached_tokens.inc_by(entry.cached_tokens as u64);
        self.drafted.inc_by(entry.drafted as u64);
        self.accepted.inc_by(entry.accepted as u64);
        if let Some(first_token_ms) = entry.first_token_ms {
            self.first_token.observe(first_token_ms / 1e3);
            self.duration.observe(entry.total_ms / 1e3);
        }
    }
}

fn added<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> C {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("the metrics' names are valid, and differ")
}

pub(crate) async fn report(State(app): State<Arc<App>>) -> Result<impl IntoResponse> {
    let (metrics, load) = (&app.metrics, app.engine.load());
    metrics.running.set(load.running as i64);
    metrics.waiting.set(load.waiting as i64);
    metrics.cache_tokens.set(load.cache_tokens as i64);
    metrics.cache_capacity.set(load.cache_capacity.unwrap_or(0) as i64);
    let text = TextEncoder::new().encode_to_string(&metrics.registry.gather()).map_err(Fault::internal)?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
