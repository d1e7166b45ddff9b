//! Who is answered, and what one client can learn of another.

use decode_engine::Request;
use decode_server::{Error, Options};
use serde_json::{Value, json};

use crate::client::{APIS, COMPLETIONS, Client, MESSAGES, Reply, asking};
use crate::{Served, tiny, with};

fn with_keys() -> Served {
    Served::with(tiny(), |options| options.api_key("first-secret").unwrap().api_key("second-secret").unwrap())
}

#[test]
fn options_that_are_unsafe_or_malformed_are_refused() {
    let options = || Options::new("m").address(([127, 0, 0, 1], 0));
    assert!(matches!(options().address(([0, 0, 0, 0], 0)).check(), Err(Error::NeedsKey { .. })));
    assert!(matches!(options().defaults(Request::new().scope("all")).check(), Err(Error::BadDefault { .. })));
    assert!(["", "two words", "é"].iter().all(|key| options().api_key(key).is_err()));
    assert!(["", "a.test:80", "http://a.test"].iter().all(|host| options().allow_host(host).is_err()));
    assert!(
        ["a.test", "http://a.test/b", "http://*.a.test"].iter().all(|origin| options().allow_origin(origin).is_err())
    );
}

#[test]
fn all_but_health_needs_a_key() {
    let served = with_keys();
    served.get("/health").ok();
    let strangers =
        [served.client.clone(), served.header("authorization", "Bearer first"), served.header("x-api-key", "")];
    for stranger in strangers {
        for path in APIS.into_iter().chain(["/tokenize", "/metrics", "/v1/models", "/elsewhere"]) {
            assert_eq!(stranger.post(path, &json!({})).refusal(), (401, "invalid_api_key".into()), "{path}");
        }
    }
    assert_eq!(served.post(MESSAGES, &json!({})).json()["error"]["type"], "authentication_error");
    served.header("authorization", "bearer second-secret").get("/v1/models").ok();
    served.header("x-api-key", "first-secret").get("/v1/models").ok();
}

#[test]
fn keys_and_salts_share_no_prefix_and_no_drafts() {
    let served = with_keys();
    let [first, second] = ["first-secret", "second-secret"].map(|key| served.header("x-api-key", key));
    let keys = json!({"draft": "ngram", "draft_size": 8, "limit": 40, "seed": 1, "temperature": 5, "ignore_eos": true});
    let traces = |client: &Client, salt: Value| {
        let answer = client.post(COMPLETIONS, &asking(COMPLETIONS, "a secret", with(&keys, salt))).ok();
        ["cached_tokens", "accepted"].map(|name| answer["stats"][name].as_u64().unwrap())
    };
    let fresh = traces(&first, json!({}));
    let repeated = traces(&first, json!({}));
    assert!(fresh[0] == 0 && repeated[0] > 0 && repeated[1] > fresh[1] + 20, "{fresh:?} {repeated:?}");
    for salt in [json!({}), json!({"cache_salt": ""}), json!({"scope": "first-secret"}), json!({"cache_salt": "a"})] {
        assert_eq!(traces(&second, salt.clone()), fresh, "{salt}");
    }
    assert_eq!(traces(&first, json!({"cache_salt": "a"})), fresh);
    assert_eq!(traces(&first, json!({"cache_salt": "a"}))[0], repeated[0]);
}

#[test]
fn a_foreign_host_or_origin_is_refused_and_no_cors_header_is_sent() {
    let served = Served::new(tiny());
    for host in ["site.test", "localhost.site.test:80", "127.0.0.1.site.test", "site.test@localhost", "0.0.0.0"] {
        assert_eq!(served.header("host", host).get("/health").refusal(), (403, "foreign_host".into()), "{host}");
    }
    for origin in ["https://site.test", "null", "http://localhost.site.test"] {
        assert_eq!(served.header("origin", origin).get("/health").refusal(), (403, "foreign_origin".into()));
    }
    for host in ["LOCALHOST:1", "[::1]:8080", "127.0.0.1"] {
        let reply = served.header("host", host).header("origin", &format!("http://{host}")).get("/health");
        assert!(reply.status == 200 && !reply.headers.concat().contains("access-control"), "{reply:?}");
    }
}

#[test]
fn a_site_that_is_allowed_gets_cors_headers() {
    let allow = |options: Options| options.api_key("k")?.allow_host("LLM.test")?.allow_origin("https://app.test/");
    let served = Served::with(tiny(), |options| allow(options).unwrap());
    let page = served.header("host", "llm.test:443").header("origin", "https://app.test");
    let asks =
        page.header("access-control-request-method", "POST").header("access-control-request-headers", "x-api-key");
    let preflight = Reply::read(asks.send("OPTIONS", MESSAGES, 0, b""));
    assert_eq!((preflight.status, preflight.header("access-control-allow-headers")), (204, Some("x-api-key")));
    let refused = page.get("/v1/models");
    assert_eq!((refused.status, refused.header("access-control-allow-origin")), (401, Some("https://app.test")));
    assert_eq!(page.header("origin", "https://app.test.site.test").get("/health").status, 403);
}

#[test]
fn the_log_has_a_line_for_each_request_and_none_of_its_text() {
    let served = with_keys();
    let client = served.header("x-api-key", "second-secret");
    let fields = json!({"regex": "secret", "user": "secret", "model": "secret", "cache_salt": "secret"});
    let answer = client.post("/v1/completions?secret", &asking(COMPLETIONS, "secret", fields));
    client.post(COMPLETIONS, &json!({"prompt": "a", "secret": 1}));
    client.get("/secret");
    client.get("/v1/models/secret");
    let entries = [0, 1, 2, 3].map(|place| served.logged(place));
    assert_eq!(
        entries.each_ref().map(|entry| entry.outcome),
        ["ok", "unknown_parameter", "not_found", "model_not_found"]
    );
    assert!(entries.iter().all(|entry| !format!("{entry} {entry:?}").contains("secret")), "{entries:?}");
    let (id, usage) = (answer.header("x-request-id").unwrap(), &answer.ok()["usage"]);
    let (prompt, generated) = (&usage["prompt_tokens"], &usage["completion_tokens"]);
    let start = format!("/v1/completions 200 ok id={id} key=2 prompt={prompt} cached=0 generated={generated} ");
    assert!(entries[0].to_string().starts_with(&start), "{}", entries[0]);
}
