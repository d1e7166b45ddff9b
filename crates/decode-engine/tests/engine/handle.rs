//! The engine that threads share.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use decode_core::{History, Processor};
use decode_engine::{Engine, Error, FinishReason, Handle, Receiver, Request};
use serde_json::json;

use crate::same_answer::methods;
use crate::{VOCAB_SIZE, answer, chat_engine, engine, request, results, scripted, with};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn row_of(token: usize) -> Vec<f32> {
    (0..VOCAB_SIZE).map(|other| if other == token { 9.0 } else { 0.0 }).collect()
}

/// An engine whose model gives a row each time that one is let through, and freely once the gate is dropped.
fn gated() -> (Engine, SyncSender<()>) {
    let (gate, turns) = mpsc::sync_channel(0);
    let engine = scripted(move |_| {
        let _ = turns.recv();
        row_of(70)
    });
    (engine, gate)
}

fn plain(tokens: usize) -> Request {
    Request::new().prompt_ids(&[5]).key("draft", "none").max_new_tokens(tokens)
}

fn ending(receiver: Receiver) -> (usize, Option<FinishReason>) {
    let sequence = receiver.finish().unwrap().sequences.remove(0);
    (sequence.tokens.len(), sequence.finish_reason)
}

#[test]
fn threads_get_the_answers_that_they_get_alone() {
    let (mut alone, handle) = (engine(), engine().batch_size(4).spawn().unwrap());
    let cases = methods().into_iter().map(|keys| with(&keys, json!({"seed": 3})));
    let threads: Vec<_> = cases
        .map(|keys| {
            let handle: Handle = handle.clone();
            (keys.clone(), thread::spawn(move || handle.generate(request(&keys)).unwrap()))
        })
        .collect();
    for (keys, thread) in threads {
        assert_eq!(results(&thread.join().unwrap()), results(&answer(&mut alone, keys.clone())), "{keys}");
    }
    let load = handle.load();
    assert!((load.running, load.waiting) == (0, 0) && load.cache_tokens > 0, "{load:?}");
}

#[test]
fn a_reader_that_stops_holds_up_nobody_and_loses_nothing() {
    let handle = scripted(|_| row_of(70)).batch_size(1).spawn().unwrap();
    let stalled = handle.submit(plain(300)).unwrap();
    assert_eq!(handle.generate(plain(3)).unwrap().stats.generated_tokens, 3);
    let [event] = &stalled.map(Result::unwrap).collect::<Vec<_>>()[..] else { panic!("the events are joined") };
    assert_eq!((event.tokens(), event.text()), (&[70; 300][..], event.answer().unwrap().text()));
}

#[test]
fn a_request_is_prepared_while_the_model_is_busy() {
    let (engine, gate) = gated();
    let handle = engine.spawn().unwrap();
    let first = handle.submit(plain(2)).unwrap();
    gate.send(()).unwrap();
    assert_eq!(handle.submit(plain(1).key("regex", "(")).unwrap_err().key(), Some("regex"));
    let second = handle.submit(plain(1).key("regex", "a")).unwrap();
    drop(gate);
    assert_eq!((ending(first).0, second.finish().unwrap().text()), (2, "a"));
}

#[test]
fn a_request_that_is_dropped_or_cancelled_ends_within_a_step() {
    for drops in [false, true] {
        let (engine, gate) = gated();
        let handle = engine.batch_size(1).spawn().unwrap();
        let (endless, next) = (handle.submit(plain(usize::MAX)).unwrap(), handle.submit(plain(1)).unwrap());
        gate.send(()).unwrap();
        let canceller = endless.canceller();
        let endless = if drops {
            drop(endless);
            None
        } else {
            thread::spawn(move || canceller.cancel()).join().unwrap();
            Some(endless)
        };
        let rows = thread::spawn(move || (0..9).take_while(|_| gate.send(()).is_ok()).count());
        assert!(matches!(next.recv_timeout(PATIENCE), Poll::Ready(Some(Ok(_)))));
        if let Some(endless) = endless {
            assert!(matches!(ending(endless), (1 | 2, Some(FinishReason::Cancelled))));
        }
        handle.shutdown();
        // One row may have gone to the step that had begun, and the other is the next request's.
        assert!(rows.join().unwrap() <= 2);
    }
}

struct Signal(Mutex<mpsc::Sender<()>>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.lock().unwrap().send(()).unwrap();
    }
}

#[test]
fn a_receiver_times_out_and_wakes_its_task() {
    let (engine, gate) = gated();
    let receiver = engine.spawn().unwrap().submit(plain(1)).unwrap();
    let (signal, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(Mutex::new(signal))));
    let context = &mut Context::from_waker(&waker);
    assert!(receiver.recv_timeout(Duration::from_millis(1)).is_pending() && receiver.poll_recv(context).is_pending());
    drop(gate);
    woken.recv_timeout(PATIENCE).unwrap();
    assert!(matches!(receiver.poll_recv(context), Poll::Ready(Some(Ok(event))) if event.answer().is_some()));
    assert!(matches!(receiver.poll_recv(context), Poll::Ready(None)) && receiver.recv().is_none());
}

#[test]
fn a_full_queue_is_busy_until_a_request_ends() {
    let (engine, gate) = gated();
    let handle = engine.batch_size(1).queue_size(2).spawn().unwrap();
    assert!(matches!(handle.submit(Request::new()), Err(Error::NoPrompt)));
    let mut receivers: Vec<_> = (0..3).map(|_| handle.submit(plain(2)).unwrap()).collect();
    gate.send(()).unwrap();
    receivers[0].recv().unwrap().unwrap();
    assert_eq!((handle.load().running, handle.load().waiting), (1, 2));
    assert!(matches!(handle.submit(plain(1)), Err(Error::Busy { waiting: 2 })));
    drop(gate);
    ending(receivers.remove(0));
    handle.generate(plain(1)).unwrap();
}

#[test]
fn a_queue_of_large_requests_is_full_sooner() {
    let (engine, gate) = gated();
    let handle = engine.request_memory(10 << 20).spawn().unwrap();
    let large = || handle.submit(plain(1).key("id", "a".repeat(4 << 20)));
    let accepted = [large().unwrap(), large().unwrap()];
    assert!(matches!(large(), Err(Error::Busy { .. })));
    let small = handle.submit(plain(1)).unwrap();
    drop(gate);
    assert_eq!((accepted.map(ending), ending(small).0), ([(1, Some(FinishReason::Length)); 2], 1));
    large().unwrap();
}

#[test]
fn a_shutdown_lets_requests_finish_unless_they_are_cancelled() {
    let handle = scripted(|_| row_of(70)).batch_size(1).spawn().unwrap();
    let endless = [0, 1].map(|_| handle.submit(plain(usize::MAX)).unwrap());
    handle.cancel_all();
    let later = [0, 1].map(|_| handle.submit(plain(50)).unwrap());
    assert!(handle.is_open());
    handle.shutdown();
    assert!(!handle.is_open() && matches!(handle.submit(plain(1)), Err(Error::Stopped)));
    assert_eq!(endless.map(|receiver| ending(receiver).1), [Some(FinishReason::Cancelled); 2]);
    assert_eq!(later.map(ending), [(50, Some(FinishReason::Length)); 2]);
}

struct Panics;

impl Processor for Panics {
    fn process(&mut self, history: History<'_>, _: &mut [f32]) -> decode_core::Result<()> {
        assert!(history.generated().len() < 2, "a broken processor");
        Ok(())
    }
}

#[test]
fn a_panic_ends_its_request_and_not_the_engine() {
    let model = |tokens: &[u32]| if tokens[0] == 6 { panic!("a broken model") } else { row_of(70) };
    let handle = scripted(model).spawn().unwrap();
    let beside = handle.submit(plain(200)).unwrap();
    for beams in [1, 2] {
        let error = handle.generate(plain(9).key("num_beams", beams).processor(Panics)).unwrap_err();
        assert!(matches!(&error, Error::Panicked { message } if message == "a broken processor"), "{error}");
    }
    assert_eq!(ending(beside).0, 200);
    let error = handle.generate(plain(9).prompt_ids(&[6])).unwrap_err();
    assert!(matches!(&error, Error::Panicked { message } if message == "a broken model"), "{error}");
    assert_eq!(ending(handle.submit(plain(9)).unwrap()).0, 9);
}

#[test]
fn a_handle_tokenizes_renders_and_knows_its_context() {
    let handle = chat_engine().spawn().unwrap();
    let [bare, whole] = [false, true].map(|adds| handle.tokenize("rain<|eos|>", adds).unwrap());
    assert_eq!(whole[1..], bare);
    assert_eq!([false, true].map(|skips| handle.detokenize(&bare, skips).unwrap()), ["rain<|eos|>", "rain"]);
    assert_eq!(handle.tokenize(&"7".repeat(40_000), false).unwrap().len(), 40_000);
    assert!(matches!(handle.tokenize(&"7".repeat(2 << 20), false), Err(Error::PromptTooLong { .. })));
    assert!(handle.detokenize(&[VOCAB_SIZE as u32], false).is_err());

    let chat = Request::new().prompt("hi").max_new_tokens(1);
    assert_eq!(handle.render(&chat).unwrap(), "user: hi<|eos|>assistant:");
    assert_eq!(handle.prompt_tokens(&chat).unwrap().len(), handle.generate(chat).unwrap().stats.prompt_tokens);
    let error = handle.submit(Request::new().prompt_ids(&vec![5; handle.context() + 3])).unwrap_err();
    assert!(matches!(error, Error::PromptTooLong { tokens: 515, context: 512, is_exact: true, .. }), "{error}");
}
