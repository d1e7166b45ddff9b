//! Checks that the n-gram cache's costs per token stay level when its text grows tenfold, whatever the text.
//! It prints a table, and fails if they do not.

use std::time::Instant;

use anyhow::{Result, ensure};
use decode_benches::traffic::language;
use decode_core::{Draft, DraftLimits, Drafter, History, TokenId};
use ngram_cache::{CacheOptions, DraftCache};

/// The tokens that are drafted for, at the end of each text.
const ANSWER: usize = 20_000;
const REQUEST: usize = 500;
/// A bound that evicts nothing.
const ROOMY: usize = 1 << 30;
/// The fastest round is reported, which leaves out other load on the machine.
const ROUNDS: usize = 3;

struct Costs {
    insert_ns: f64,
    query_us: f64,
    bytes: f64,
}

/// Stores the text before the answer, and drafts for each token of the rest, in requests of `request` tokens.
fn measure(text: &[TokenId], request: usize, max_bytes: usize) -> Result<Costs> {
    let (stored, answer) = text.split_at(text.len() - ANSWER);
    let mut costs = Costs { insert_ns: f64::INFINITY, query_us: f64::INFINITY, bytes: 0.0 };
    for _ in 0..ROUNDS {
        let (cache, started) = (DraftCache::new(CacheOptions::default().max_bytes(max_bytes))?, Instant::now());
        stored.chunks(request).for_each(|sequence| cache.insert(sequence));
        costs.insert_ns = costs.insert_ns.min(started.elapsed().as_secs_f64() * 1e9 / stored.len() as f64);
        costs.bytes = cache.bytes() as f64 / cache.stats().tokens as f64;

        let (mut drafter, mut draft, mut seconds) = (cache.drafter(), Draft::default(), 0.0);
        // One long request has the whole text as its prompt too.
        let (prompt_len, requests) = if request < text.len() { (0, answer) } else { (stored.len(), text) };
        for tokens in requests.chunks(request) {
            drafter.start(&tokens[..prompt_len])?;
            let started = Instant::now();
            for end in prompt_len + 1..=tokens.len() {
                drafter.draft(History::new(&tokens[..end], prompt_len), DraftLimits::new(16), &mut draft)?;
            }
            seconds += started.elapsed().as_secs_f64();
        }
        costs.query_us = costs.query_us.min(seconds * 1e6 / ANSWER as f64);
    }
    Ok(costs)
}

fn compare(name: &str, request: usize, max_bytes: usize, text: impl Fn(usize) -> Vec<TokenId>) -> Result<bool> {
    let (small, large) = (measure(&text(100_000), request, max_bytes)?, measure(&text(1_000_000), request, max_bytes)?);
    for (count, Costs { insert_ns, query_us, bytes }) in [(100_000, &small), (1_000_000, &large)] {
        println!("{name:<24}{count:>10}{insert_ns:>18.0}{query_us:>10.2}{bytes:>14.1}");
    }
    // Quadratic insertion would cost ten times as much per token. Cache misses alone can triple it.
    let inserts = large.insert_ns <= 5.0 * small.insert_ns;
    // A cache that is about to evict holds a third of its text twice.
    Ok(inserts && large.query_us <= 2.0 * small.query_us && large.bytes <= (1.34 * small.bytes).min(100.0))
}

fn main() -> Result<()> {
    println!("{:<24}{:>10}{:>18}{:>10}{:>14}", "text", "count", "insert ns/token", "query µs", "bytes/token");
    let tokens = |count| language(0, count + ANSWER);
    let followers = |count: usize| (1..=(count + ANSWER / 2) as TokenId).flat_map(|token| [0, token]).collect();
    let level = [
        compare("tokens of language", REQUEST, ROOMY, tokens)?,
        compare("the same, evicting", REQUEST, 4_000_000, tokens)?,
        compare("copies of one token", usize::MAX, ROOMY, |count| vec![7; count + ANSWER])?,
        compare("followers of one token", usize::MAX, ROOMY, followers)?,
    ];
    ensure!(!level.contains(&false), "a cost grew by more than it may");
    Ok(())
}
