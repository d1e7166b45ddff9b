//! Saving, loading and updating.

use std::fs;
use std::path::{Path, PathBuf};

use allocation_counter::measure;
use decode_core::{DraftLimits, History, Rng};
use ngram_cache::{CacheOptions, DraftCache, Error, Result};
use tempfile::TempDir;
use twox_hash::XxHash64;

use crate::common::{bounded, chain, draft, text};

const FINGERPRINT: u64 = 0x0123_4567_89ab_cdef;
/// Every release must open this file. Never regenerate it.
const SAMPLE: &[u8] = include_bytes!("../data/version-1.ngram");

fn open(bytes: &[u8]) -> Result<DraftCache> {
    DraftCache::from_reader(bytes, FINGERPRINT, CacheOptions::default())
}

fn load(path: &Path) -> DraftCache {
    DraftCache::load(path, FINGERPRINT, CacheOptions::default()).unwrap()
}

fn bytes_of(cache: &DraftCache) -> Vec<u8> {
    let mut bytes = Vec::new();
    cache.to_writer(&mut bytes, FINGERPRINT).unwrap();
    bytes
}

fn repair_checksum(bytes: &mut [u8]) {
    if let Some((content, checksum)) = bytes.split_last_chunk_mut() {
        *checksum = XxHash64::oneshot(0, content).to_le_bytes();
    }
}

/// The sample with `field` written at `offset`, and a checksum to match.
fn patched(offset: usize, field: &[u8]) -> Vec<u8> {
    let mut bytes = SAMPLE.to_vec();
    bytes[offset..][..field.len()].copy_from_slice(field);
    repair_checksum(&mut bytes);
    bytes
}

fn new_path() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cache.ngram");
    (folder, path)
}

#[test]
fn the_sample_file_opens_with_all_its_content() {
    let expected = DraftCache::default();
    expected.insert_history(History::new(&[1, 2, 3, 4, 5], 2));
    expected.scope(u64::MAX - 1).insert(&[5, 0, 0, 70_000, u32::MAX]);
    expected.insert_history(History::new(&[8, 9], 2));
    let cache = open(SAMPLE).unwrap();
    assert_eq!(bytes_of(&cache), bytes_of(&expected));
    assert_eq!((cache.stats().sequences, cache.stats().tokens), (2, 7));
    assert_eq!(chain(&cache, &[1], 8), [2, 3, 4, 5]);
    assert_eq!(chain(&cache.scope(u64::MAX - 1), &[5], 8), [0, 0, 70_000, u32::MAX]);
    assert_eq!(bytes_of(&cache), SAMPLE, "a new way of writing needs a new format version");
}

#[test]
fn a_reloaded_cache_gives_the_same_drafts() {
    let mut rng = Rng::new(1);
    for max_bytes in [60_000, 200_000, 10_000_000] {
        let (cache, tokens) = (bounded(max_bytes), text(&mut rng, 10_000));
        for (number, sequence) in (0..).zip(tokens.chunks(170)) {
            cache.scope(number % 2).insert_history(History::new(sequence, 60));
        }
        let (_folder, path) = new_path();
        cache.save(&path, FINGERPRINT).unwrap();
        let again = DraftCache::load(&path, FINGERPRINT, CacheOptions::default().max_bytes(max_bytes)).unwrap();
        assert_eq!(again.stats(), cache.stats());
        for (scope, context) in [0, 1].into_iter().cycle().zip(tokens.chunks(41)) {
            let limits = DraftLimits::new(16);
            assert_eq!(draft(&again.scope(scope), context, limits), draft(&cache.scope(scope), context, limits));
        }
    }
}

#[test]
fn bad_files_are_named_and_never_overwritten() {
    let mut flipped = SAMPLE.to_vec();
    flipped[50] ^= 1;
    let cases = [
        (b"my notes, which are not a cache at all".to_vec(), "not an n-gram cache file"),
        (b"\n".to_vec(), "not an n-gram cache file"),
        (SAMPLE[..SAMPLE.len() - 1].to_vec(), "cut off"),
        ([SAMPLE, b"x"].concat(), "past its end"),
        (flipped, "checksum"),
        (patched(8, &[2]), "format version 2 must hold"),
        (patched(8, &[3]), "format version 3 and this release reads up to 2"),
        (patched(12, &[0]), "another vocabulary"),
        (patched(20, &[0xff; 8]), "cut off"),
        (patched(36, &[6]), "prompt is longer"),
        (patched(40, &[0xff; 4]), "runs past the end"),
    ];
    let (_folder, path) = new_path();
    let cache = open(SAMPLE).unwrap();
    for (bytes, cause) in cases {
        fs::write(&path, &bytes).unwrap();
        assert!(measure(|| assert!(open(&bytes).is_err())).bytes_max < 10_000);
        let loaded = DraftCache::load(&path, FINGERPRINT, CacheOptions::default()).map(drop);
        for result in [loaded, cache.save(&path, FINGERPRINT), cache.update(&path, FINGERPRINT)] {
            let error = result.unwrap_err();
            assert!(error.to_string().contains(cause) && error.to_string().contains("cache.ngram"), "{error}");
            assert!(!error.is_not_found());
        }
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn a_mangled_file_is_refused_or_read_exactly() {
    assert!((1..SAMPLE.len()).all(|len| open(&SAMPLE[..len]).is_err()));
    let mut rng = Rng::new(2);
    let mut opened = 0;
    for _ in 0..3000 {
        let mut bytes = SAMPLE.to_vec();
        for _ in 0..=rng.next_u64() % 3 {
            let at = rng.next_u64() as usize % bytes.len();
            match rng.next_u64() % 8 {
                0 => drop(bytes.remove(at)),
                1 => bytes.insert(at, 0),
                2 => bytes[at] = 0,
                3 => bytes[at] = 0xff,
                _ => bytes[at] ^= 1 << (rng.next_u64() % 8),
            }
        }
        assert_eq!(open(&bytes).is_ok(), bytes == SAMPLE);
        repair_checksum(&mut bytes);
        if let Ok(cache) = open(&bytes) {
            assert_eq!(bytes_of(&cache), bytes);
            assert!(draft(&cache, &[1, 2], DraftLimits::new(8)).guesses() <= 8);
            opened += 1;
        }
    }
    assert!((300..2700).contains(&opened), "{opened} opened, so one side is hardly tested");
}

#[test]
fn a_missing_file_is_told_from_a_bad_one() {
    let (_folder, path) = new_path();
    assert!(DraftCache::load(&path, FINGERPRINT, CacheOptions::default()).unwrap_err().is_not_found());
    assert!(matches!(open(b"junk"), Err(Error::NotACache)));
}

#[test]
fn an_empty_file_is_an_empty_cache() {
    let (_folder, path) = new_path();
    fs::write(&path, "").unwrap();
    let cache = load(&path);
    assert_eq!(cache.stats().tokens, 0);
    cache.insert(&[1, 2]);
    cache.update(&path, FINGERPRINT).unwrap();
    assert_eq!(chain(&load(&path), &[1], 1), [2]);
}

#[test]
fn a_held_lock_is_reported_and_loses_nothing() {
    let (folder, path) = new_path();
    let lock = fs::File::create(folder.path().join("cache.ngram.lock")).unwrap();
    lock.lock().unwrap();
    let cache = DraftCache::default();
    cache.insert(&[1, 2]);
    DraftCache::check_writable(&path).unwrap();
    let error = cache.try_update(&path, FINGERPRINT).unwrap_err();
    assert!(error.is_locked() && error.to_string().contains("cache.ngram: another process"), "{error}");
    drop(lock);
    cache.try_update(&path, FINGERPRINT).unwrap();
    assert_eq!(chain(&load(&path), &[1], 1), [2]);
}

#[test]
fn a_file_that_cannot_be_written_is_noticed_beforehand() {
    let (folder, path) = new_path();
    fs::write(&path, SAMPLE).unwrap();
    DraftCache::check_writable(&path).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "only the file and its lock are left");
    assert!(DraftCache::check_writable(folder.path().join("missing/cache.ngram")).unwrap_err().is_not_found());

    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    for result in [DraftCache::check_writable(&path), load(&path).update(&path, FINGERPRINT)] {
        assert!(result.unwrap_err().to_string().ends_with("cache.ngram: the file is read-only"));
    }
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);
}

#[test]
fn an_update_adds_only_what_is_new() {
    let (_folder, path) = new_path();
    fs::write(&path, SAMPLE).unwrap();
    let cache = load(&path);
    cache.update(&path, FINGERPRINT).unwrap();
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);
    for sequence in [[20, 21], [22, 23]] {
        cache.insert(&sequence);
        cache.update(&path, FINGERPRINT).unwrap();
        assert_eq!(fs::read(&path).unwrap(), bytes_of(&cache));
    }
    fs::remove_file(&path).unwrap();
    cache.update(&path, FINGERPRINT).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes_of(&cache));
}

/// Each cache opens the lock file for itself, so threads contend for it just as processes do.
#[test]
fn caches_that_update_one_file_lose_no_text() {
    let (_folder, path) = new_path();
    fs::write(&path, SAMPLE).unwrap();
    std::thread::scope(|threads| {
        for scope in 1..=4 {
            let (cache, path) = (load(&path).scope(scope), &path);
            threads.spawn(move || {
                for token in 0..10 {
                    cache.insert(&[token, token + 1]);
                    cache.update(path, FINGERPRINT).unwrap();
                }
            });
        }
    });
    let cache = load(&path);
    assert_eq!([0, 1, 2, 3, 4].map(|scope| cache.scope(scope).stats().sequences), [2, 10, 10, 10, 10]);
}

#[test]
fn an_updated_file_keeps_the_newest_text_and_stops_growing() {
    let (_folder, path) = new_path();
    for run in 0..20 {
        let cache = bounded(64_000);
        cache.insert(&Vec::from_iter(run * 200..run * 200 + 200));
        cache.update(&path, FINGERPRINT).unwrap();
    }
    let cache = load(&path);
    assert_eq!((cache.stats().tokens, chain(&cache, &[3000], 1)), (1000, vec![3001]));
}

#[test]
fn what_a_killed_save_leaves_behind_does_no_harm() {
    let (folder, path) = new_path();
    let partial = folder.path().join(format!(".ngram-cache-{:016x}.partial", XxHash64::oneshot(0, b"cache.ngram")));
    fs::write(&path, SAMPLE).unwrap();
    fs::write(&partial, &SAMPLE[..30]).unwrap();
    // A second name shows whether the old file is ever written to, which is what a kill could interrupt.
    let old = folder.path().join("old");
    fs::hard_link(&path, &old).unwrap();
    let cache = load(&path);
    cache.insert(&[30, 31]);
    cache.save(&path, FINGERPRINT).unwrap();
    assert_eq!((fs::read(&old).unwrap(), fs::read(&path).unwrap()), (SAMPLE.to_vec(), bytes_of(&cache)));
    assert!(!partial.exists());
}

#[test]
#[cfg(unix)]
fn a_new_file_is_private_and_a_save_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, path) = new_path();
    let link = folder.path().join("link");
    symlink("cache.ngram", &link).unwrap();
    let cache = open(SAMPLE).unwrap();
    cache.save(&link, FINGERPRINT).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    cache.update(&link, FINGERPRINT).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_forced_update_does_without_the_lock() {
    let (folder, path) = new_path();
    fs::write(&path, SAMPLE).unwrap();
    let lock = fs::File::create(folder.path().join("cache.ngram.lock")).unwrap();
    lock.lock().unwrap();
    let cache = DraftCache::default();
    cache.insert(&[20, 21]);
    cache.force_update(&path, FINGERPRINT).unwrap();
    assert_eq!([1, 20].map(|token| chain(&load(&path), &[token], 1)), [[2], [21]]);
}

#[test]
fn a_users_files_beside_the_cache_are_left_alone() {
    let (folder, path) = new_path();
    let theirs = ["partial", "probe", "lock", "tmp"].map(|ending| path.with_extension(format!("ngram.{ending}")));
    theirs.iter().for_each(|file| fs::write(file, "mine").unwrap());
    DraftCache::check_writable(&path).unwrap();
    open(SAMPLE).unwrap().update(&path, FINGERPRINT).unwrap();
    assert!(theirs.iter().all(|file| fs::read(file).unwrap() == b"mine"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), theirs.len() + 1);
}

#[test]
#[cfg(unix)]
fn only_a_regular_file_is_read_or_replaced() {
    let (folder, path) = new_path();
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let cache = open(SAMPLE).unwrap();
    let loaded = DraftCache::load(&path, FINGERPRINT, CacheOptions::default()).map(drop);
    for result in [loaded, DraftCache::check_writable(&path), cache.save(&path, FINGERPRINT)] {
        assert!(result.unwrap_err().to_string().contains("not a regular file"));
    }
    assert!(!path.is_file() && fs::read_dir(folder.path()).unwrap().count() == 1);

    // Nothing is made at the far end of a link that stands in the lock's place.
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("elsewhere", folder.path().join("cache.ngram.lock")).unwrap();
    assert!(cache.save(&path, FINGERPRINT).is_err() && !folder.path().join("elsewhere").exists());
}

#[test]
#[cfg(unix)]
fn a_save_by_root_leaves_the_file_and_its_lock_with_their_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let (folder, path) = new_path();
    fs::write(&path, SAMPLE).unwrap();
    if chown(&path, Some(4321), Some(8765)).is_err() {
        return eprintln!("skipped: only root can give a file away");
    }
    load(&path).save(&path, FINGERPRINT).unwrap();
    for file in [path, folder.path().join("cache.ngram.lock")] {
        assert_eq!(fs::metadata(file).map(|file| (file.uid(), file.gid())).unwrap(), (4321, 8765));
    }
}
