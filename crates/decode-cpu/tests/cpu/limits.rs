//! Memory has a bound, and settings that cannot work are refused.

use decode_core::{Model, Node};
use decode_cpu::{CacheType, CpuModel, CpuOptions, Error};

use crate::{chain, open, random_tokens, rows};

fn load(options: CpuOptions) -> CpuModel {
    CpuModel::load_with(&open("llama"), &options.threads(1)).unwrap()
}

#[test]
fn the_cache_follows_the_tokens_held() {
    let mut model = load(CpuOptions::new());
    assert_eq!(model.cache_bytes(), 0);
    model.extend(&[Node::new(1, None)]).unwrap();
    let page = model.cache_bytes();
    model.extend(&Node::chain(&random_tokens(4, 400), None)).unwrap();
    assert_eq!(model.cache_bytes(), 4 * page);
    model.retain(&[]).unwrap();
    assert_eq!(model.cache_bytes(), page);
}

#[test]
fn an_impossible_thread_count_is_refused() {
    for threads in [0, 100_000] {
        let error = CpuModel::load_with(&open("llama"), &CpuOptions::new().threads(threads)).unwrap_err();
        assert!(matches!(error, Error::ThreadCount { .. }), "{error}");
    }
}

#[test]
fn a_narrower_cache_takes_less_memory() {
    let types = [CacheType::F32, CacheType::F16, CacheType::I16, CacheType::Q8_0];
    let pages = types.map(|cache_type| {
        let mut model = load(CpuOptions::new().cache_type(cache_type));
        model.extend(&[Node::new(1, None)]).unwrap();
        model.cache_bytes()
    });
    // The bytes of a head of one block. Integers have a scale, and bytes a multiplier too.
    assert_eq!(pages.map(|page| page * 128 / pages[0]), [128, 64, 64 + 4, 32 + 4 + 2]);
}

#[test]
fn a_full_cache_refuses_a_call_and_takes_it_once_there_is_room() {
    let mut model = load(CpuOptions::new().context(256));
    assert_eq!(model.limits().capacity, 256);
    let (first, second) = (chain(&random_tokens(1, 200), None), chain(&random_tokens(2, 57), None));
    model.extend(&first).unwrap();
    let two_pages = model.cache_bytes();
    assert!(model.extend(&second).map(drop).unwrap_err().is_out_of_room());
    model.retain(&[first[198].id()]).unwrap();
    assert_eq!(rows(&mut model, &second), rows(&mut load(CpuOptions::new()), &second));
    assert_eq!(model.cache_bytes(), two_pages);
}

#[test]
fn a_call_with_too_many_rows_is_refused() {
    let mut model = load(CpuOptions::new().rows_per_call(3));
    assert_eq!((model.limits().rows_per_call, model.limits().rows_per_step), (3, 3));
    let nodes = chain(&[1, 2, 3, 4], None);
    let error = model.extend(&nodes).map(drop).unwrap_err();
    assert!(matches!(error, decode_core::Error::CallTooLarge { count: 4, limit: 3, .. }), "{error}");
    assert_eq!(rows(&mut model, &nodes[..3]).len(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn the_default_limits_fit_in_the_machine() {
    let memory = std::fs::read_to_string("/proc/meminfo").unwrap();
    let total = memory.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024;
    let [wide, narrow] = [CacheType::F32, CacheType::Q8_0].map(|cache_type| {
        let mut model = load(CpuOptions::new().cache_type(cache_type));
        model.extend(&Node::chain(&random_tokens(1, 128), None)).unwrap();
        let limits = model.limits();
        assert!((4..=total / 2 / model.cache_bytes()).contains(&(limits.capacity / 128)), "{limits:?}");
        assert!((256..=total / 4 / (4 * limits.vocab_size)).contains(&limits.rows_per_call), "{limits:?}");
        limits.capacity
    });
    assert!(narrow > wide, "{narrow} tokens of q8_0, and {wide} of f32");
}

#[test]
fn a_limit_of_zero_is_refused_by_name() {
    for (options, name) in
        [(CpuOptions::new().context(0), "`context`"), (CpuOptions::new().rows_per_call(0), "`rows_per_call`")]
    {
        let message = CpuModel::load_with(&open("llama"), &options).unwrap_err().to_string();
        assert!(message.contains(name), "{message}");
    }
}

#[test]
fn a_model_can_move_to_another_thread() {
    let mut model = load(CpuOptions::new());
    let nodes = chain(&[1, 2], None);
    assert_eq!(std::thread::spawn(move || rows(&mut model, &nodes)).join().unwrap().len(), 2);
}
