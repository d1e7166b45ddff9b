//! A prediction makes an answer come in fewer steps, and changes nothing else.

use decode_core::Rng;
use decode_engine::{Answer, DraftCache, Engine, Request};
use serde_json::json;

use crate::{results, saying};

/// Text that repeats little, so that only the prediction can guess it.
fn pieces(rng: &mut Rng, count: usize, length: fn(usize) -> usize) -> Vec<String> {
    let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
    let mut piece =
        || (0..length(below(6))).map(|_| char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"[below(36)])).collect();
    (0..count).map(|_| piece()).collect()
}

fn run(engine: &mut Engine, prediction: Option<&str>, scope: &str) -> Answer {
    let request = Request::new().prompt_ids(&[0]).max_new_tokens(2000).scope(scope).key("draft_size", 16);
    engine.generate(request.key("prediction", json!(prediction))).unwrap()
}

fn tokens_per_step(answer: &Answer) -> f64 {
    answer.stats.generated_tokens as f64 / answer.stats.model_calls as f64
}

#[test]
fn a_prediction_that_is_nine_tenths_right_gives_six_tokens_a_step() {
    let [letter, word, line]: [fn(usize) -> usize; 3] = [|_| 1, |draw| 1 + draw % 3, |draw| 6 + draw];
    type Edit = fn(&str, &str) -> String;
    let edits: [(&str, Edit); 3] = [
        ("replaced", |_, other| other.into()),
        ("missing", |_, _| String::new()),
        ("added", |own, other| [other, own].concat()),
    ];
    let mut rng = Rng::new(1);
    for (unit, count, length) in [("letters", 400, letter), ("words", 200, word), ("lines", 50, line)] {
        let (right, wrong) = (pieces(&mut rng, count, length), pieces(&mut rng, count, length));
        let mut engine = saying(&right.concat());
        let plain = run(&mut engine, None, "");
        assert!(tokens_per_step(&plain) < 2.5);
        for (name, edit) in edits {
            // One piece of each ten is wrong, anywhere among them.
            let places: Vec<_> = (0..count / 10).map(|tenth| tenth * 10 + (rng.next_u64() % 10) as usize).collect();
            let piece = |index: usize| {
                if places.contains(&index) { edit(&right[index], &wrong[index]) } else { right[index].clone() }
            };
            let predicted = run(&mut engine, Some(&(0..count).map(piece).collect::<String>()), name);
            assert_eq!(results(&predicted), results(&plain));
            assert!(tokens_per_step(&predicted) >= 6.0, "{unit} {name}: {}", tokens_per_step(&predicted));
        }
    }
}

#[test]
fn a_prediction_is_not_kept_for_any_later_request() {
    let text = pieces(&mut Rng::new(2), 100, |_| 1).concat();
    let cache = DraftCache::default();
    let mut engine = saying(&text).draft_cache(cache.clone());
    let short = Request::new().prompt_ids(&[0]).max_new_tokens(3).scope("a").key("prediction", &*text);
    engine.generate(short).unwrap();
    assert_eq!(cache.named_scope("a").stats().tokens, 4);
    assert!(tokens_per_step(&run(&mut engine, Some(&text), "b")) > 10.0);
    for scope in ["a", "c"] {
        assert!(tokens_per_step(&run(&mut engine, None, scope)) < 2.5);
    }
}
