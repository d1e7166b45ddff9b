//! Any bytes, bare and inside a sound header and checksum, are refused or give a cache that drafts and saves.
#![no_main]

use decode_core::{Draft, DraftLimits};
use ngram_cache::{CacheOptions, DraftCache};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let header = [&b"NGRAMCAC"[..], &1u32.to_le_bytes(), &0u64.to_le_bytes(), &(bytes.len() as u64).to_le_bytes()];
    let mut wrapped = [&header.concat(), bytes].concat();
    wrapped.extend(twox_hash::XxHash64::oneshot(0, &wrapped).to_le_bytes());
    for file in [bytes, &wrapped] {
        if let Ok(cache) = DraftCache::from_reader(file, 0, CacheOptions::default()) {
            cache.draft(&[0, 1], DraftLimits::new(8), &mut Draft::default());
            let mut saved = Vec::new();
            cache.to_writer(&mut saved, 0).unwrap();
            DraftCache::from_reader(&saved[..], 0, CacheOptions::default()).unwrap();
        }
    }
});
