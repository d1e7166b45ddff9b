//! Busy servers, broken connections, mirrors and proxies.

use std::io::Read;
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use decode_hub::Error;

use crate::common::{Folder, assert_says};
use crate::server::{self, EXPIRED_TOKEN, Fault, ID};
use crate::{WEIGHTS, World};

#[test]
fn passing_faults_are_waited_out() {
    for (times, file, fault) in [
        (3, "config.json", Fault::HangUp),
        (3, "config.json", Fault::Status(408, "")),
        (3, "chat_template.jinja", Fault::Status(503, "")),
        (usize::MAX, "tokenizer.json", Fault::NoLength),
        (usize::MAX, WEIGHTS, Fault::Trickle),
    ] {
        let world = World::new(Folder::sentencepiece());
        world.hub.fail(times, file, fault);
        world.loader().fetch(ID).unwrap();
        world.assert_whole();
    }
}

#[test]
fn a_busy_hub_is_asked_again_for_as_long_as_the_patience_lasts() {
    let world = World::new(Folder::tiny("llama"));
    world.hub.fail(6, "config.json", Fault::Status(503, ""));
    assert_says(world.loader().patience(Duration::ZERO).fetch(ID), "503");
    world.hub.fail(6, "config.json", Fault::Status(503, ""));
    world.loader().patience(Duration::from_secs(10)).fetch(ID).unwrap();
}

#[test]
fn an_expired_token_is_dropped_for_a_public_model_and_named_for_another() {
    let world = World::new(Folder::sentencepiece());
    std::fs::write(world.home.path().join("token"), format!("\u{feff}{EXPIRED_TOKEN}\r\n")).unwrap();
    assert!(world.spawn(&[]).wait().unwrap().success());
    assert_eq!(world.hub.take_requests().iter().filter(|request| request.token.is_some()).count(), 1);

    let error = world.loader().token(EXPIRED_TOKEN).fetch("owner/private").unwrap_err();
    assert!(matches!(&error, Error::BadToken { origin, .. } if origin == "HF_TOKEN"), "{error}");
}

#[test]
fn a_wait_that_the_hub_asks_for_is_kept_or_reported() {
    let world = World::new(Folder::tiny("llama"));
    world.hub.fail(1, "config.json", Fault::Status(429, "retry-after: 3600\r\n"));
    assert_says(world.loader().fetch(ID), "asks to wait 3600 s");

    world.hub.fail(1, "config.json", Fault::Status(429, "retry-after: 2\r\n"));
    let start = Instant::now();
    world.loader().fetch(ID).unwrap();
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_mirror_may_redirect_to_the_hub() {
    let world = World::new(Folder::sentencepiece());
    let mirror = server::mirror(&world.hub);
    world.loader().endpoint(&mirror).token("secret").fetch(ID).unwrap();
    world.assert_whole();
    assert!(world.hub.take_requests().iter().all(|request| request.token.is_none()));
    assert_says(world.loader().endpoint(&mirror).fetch("owner/other"), "no such model");
}

#[test]
fn the_hubs_refusal_is_not_taken_for_a_mistyped_path() {
    const GATED: &str = "x-error-code: GatedRepo\r\nx-error-message: Ask the owner first.\r\n";
    let world = World::new(Folder::tiny("llama"));
    world.hub.set_fault(Some(("config.json", Fault::Status(401, GATED))));
    let error = world.loader().fetch(server::BARE_ID).unwrap_err();
    assert!(matches!(error, Error::AccessDenied { status: 401, .. }), "{error}");
    assert!(error.to_string().contains("Ask the owner first."), "{error}");

    world.hub.set_fault(Some(("config.json", Fault::Status(503, "x-error-message: Back at noon.\r\n"))));
    assert_says(world.loader().fetch(server::BARE_ID), "503 Service Unavailable (it says: Back at noon.)");
}

#[test]
fn a_password_in_the_endpoint_is_never_shown() {
    let world = World::new(Folder::tiny("llama"));
    world.hub.set_fault(Some((WEIGHTS, Fault::Status(400, ""))));
    let with_password = world.hub.url.replace("//", "//ada:hunter2@");
    for endpoint in [&with_password, &with_password.replace("http", "ftp"), &with_password.replace("2@", "2 /@")] {
        let error = world.loader().endpoint(endpoint).fetch(ID).unwrap_err();
        assert!(error.to_string().contains("127.0.0.1") && !format!("{error} {error:?}").contains("hunter"), "{error}");
    }
}

#[test]
fn an_implicit_token_can_be_held_back() {
    let world = World::new(Folder::sentencepiece());
    std::fs::write(world.home.path().join("token"), "from-file").unwrap();
    let variables = [("HF_TOKEN", "from-variable"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")];
    assert!(world.spawn(&variables).wait().unwrap().success());
    assert!(world.hub.take_requests().iter().all(|request| request.token.is_none()));
}

/// A proxy that hangs up on every client. Returns its address, and the first byte that it is sent.
fn refusing_proxy() -> (String, thread::JoinHandle<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let first_byte = thread::spawn(move || {
        let mut byte = [0];
        listener.accept().unwrap().0.read_exact(&mut byte).unwrap();
        byte[0]
    });
    (address, first_byte)
}

#[test]
fn proxies_are_never_bypassed_unless_the_host_is_exempt() {
    const SOCKS_VERSION: u8 = 5;
    let world = World::new(Folder::sentencepiece());
    let ((http, sent_to_http), (socks, sent_to_socks)) = (refusing_proxy(), refusing_proxy());
    let (http, socks) = (format!("http://{http}"), format!("socks5://{socks}"));
    for variables in [&[("all_proxy", &*socks), ("http_proxy", &*http)][..], &[("ALL_PROXY", &*socks)]] {
        assert!(!world.spawn(variables).wait().unwrap().success());
        assert!(world.hub.take_requests().is_empty());
    }
    assert!(sent_to_http.join().unwrap().is_ascii_uppercase());
    assert_eq!(sent_to_socks.join().unwrap(), SOCKS_VERSION);

    assert!(world.spawn(&[("http_proxy", &http), ("NO_PROXY", "hub.invalid, 127.0.0.1")]).wait().unwrap().success());
}
