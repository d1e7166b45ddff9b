//! The text stream and the stop rules.

use std::sync::Arc;
use std::time::Duration;

use decode_core::FinishReason::{EndToken, Length, StopString, Time};
use decode_core::{Error, FinishReason, Stopper, TextStream, TokenId, TokenTable, Vocabulary};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Token `i` is piece `i`, and the token after them is a special end token.
fn vocabulary<B: AsRef<[u8]>>(pieces: &[B]) -> Arc<TokenTable> {
    let mut table: TokenTable = pieces.iter().collect();
    table.push_special("</s>");
    Arc::new(table)
}

/// What each of `tokens` releases, and why the sequence ended.
fn run<B: AsRef<[u8]>>(
    pieces: &[B],
    tokens: &[TokenId],
    stops: &[&str],
    limit: usize,
) -> (Vec<String>, Option<FinishReason>) {
    let stopper = Stopper::new(limit).end_tokens([pieces.len() as TokenId]);
    let mut stopper = stopper.text(vocabulary(pieces)).stop_strings(stops).unwrap();
    let mut release = |&token: &TokenId| {
        let mut text = String::new();
        stopper.push(token, &mut text);
        text
    };
    (tokens.iter().map(&mut release).collect(), stopper.finish_reason())
}

#[test]
fn a_character_that_is_split_over_tokens_waits_for_its_last_byte() {
    let bytes = [[0xF0], [0x9F], [0xA6], [0x80]];
    assert_eq!(run(&bytes, &[0, 1, 2, 3], &[], 9).0, ["", "", "", "🦀"]);
    assert_eq!(run(&bytes, &[0, 1], &[], 2).0, ["", "\u{FFFD}"]);
}

#[test]
fn bytes_that_cannot_become_valid_are_replaced_at_once() {
    let tokens = [&[0][..], &[1; 10_000], &[2]].concat();
    let (sent, _) = run(&[&b" "[..], b"\x80", b"ok"], &tokens, &["stop"], usize::MAX);
    // Each token's text goes at once, so nothing piles up to be read again.
    assert!(sent[1..=10_000].iter().all(|text| text == "\u{FFFD}"));
    assert_eq!((sent[0].as_str(), sent[10_001].as_str()), (" ", "ok"));
}

#[test]
fn text_that_may_begin_a_stop_string_is_held_until_that_is_known() {
    let pieces = ["a E", "N", "D b"];
    assert_eq!(
        run(&pieces, &[0, 1, 2, 1], &["END"], 9),
        (["a ", "", "", ""].map(String::from).into(), Some(StopString))
    );
    assert_eq!(run(&pieces, &[0, 1, 3], &["END"], 9), (["a ", "", "EN"].map(String::from).into(), Some(EndToken)));
    assert_eq!(run(&pieces, &[0, 1], &["END"], 2), (["a ", "EN"].map(String::from).into(), Some(Length)));
}

#[test]
fn the_first_stop_string_to_be_completed_wins_however_the_text_is_split() {
    assert_eq!(run(&["world"], &[0], &["ld", "or"], 9).0, ["w"]);
    assert_eq!(run(&["world"], &[0], &["or", "ld"], 9).0, ["w"]);
    assert_eq!(run(&["abcd"], &[0], &["abcd", "bc"], 9).0, ["a"]);
    assert_eq!(run(&["a", "b", "c", "d"], &[0, 1, 2, 3], &["abcd", "bc"], 9).0.concat(), "a");
    assert_eq!(run(&["日本語", "?"], &[0, 1], &["語!"], 9).0, ["日本", "語?"]);
}

#[test]
fn an_end_token_or_a_stop_string_on_the_last_token_outranks_the_length_limit() {
    assert_eq!(run(&["a", "b"], &[0, 0, 2], &["b"], 3).1, Some(EndToken));
    assert_eq!(run(&["a", "b"], &[0, 0, 1], &["b"], 3).1, Some(StopString));
    assert_eq!(run(&["a", "b"], &[0, 0, 0], &["b"], 3).1, Some(Length));
}

#[test]
fn the_time_limit_releases_held_text_and_does_not_replace_an_earlier_reason() {
    let second = Duration::from_secs(1);
    let mut stopper =
        Stopper::new(9).max_time(second).end_tokens([1]).text(vocabulary(&["E"])).stop_strings(["END"]).unwrap();
    let (mut ended, mut text) = (stopper.clone(), String::new());
    stopper.push(0, &mut text);
    assert_eq!((stopper.check_time(second / 2, &mut text), text.as_str()), (None, ""));
    assert_eq!((stopper.check_time(second, &mut text), text.as_str()), (Some(Time), "E"));
    ended.push(1, &mut text);
    assert_eq!(ended.check_time(second, &mut text), Some(EndToken));
}

#[test]
fn a_stop_string_that_could_not_work_is_refused() {
    assert!(matches!(Stopper::new(1).text(vocabulary(&["a"])).stop_strings([""]), Err(Error::EmptyStopString)));
    assert!(matches!(Stopper::new(1).stop_strings(["a"]), Err(Error::NoVocabulary)));
}

#[test]
fn the_fingerprint_is_pinned_and_sees_where_tokens_split() {
    let fingerprint = |pieces: [&str; 2]| pieces.into_iter().collect::<TokenTable>().fingerprint();
    assert_eq!(fingerprint(["ab", "c"]), 0x6f7c_37fe_7f9f_3b56);
    assert_ne!(fingerprint(["a", "bc"]), fingerprint(["ab", "c"]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_stream_equals_lossy_decoding_of_the_whole(
        pieces in vec(vec(prop::sample::select(&[b'a', 0x80, 0x9F, 0xA6, 0xC3, 0xE0, 0xED, 0xF0, 0xFF][..]), 0..4), 0..12),
    ) {
        let (mut stream, mut text) = (TextStream::new(vocabulary(&pieces)), String::new());
        (0..pieces.len() as TokenId + 3).for_each(|token| stream.push(token, &mut text));
        stream.finish(&mut text);
        prop_assert_eq!(text, String::from_utf8_lossy(&pieces.concat()).into_owned());
    }

    #[test]
    fn stopping_equals_a_search_letter_by_letter(pieces in vec("[aé]{0,3}", 1..10), stops in vec("[aé]{1,4}", 0..3)) {
        let (whole, stops): (_, Vec<_>) = (pieces.concat(), stops.iter().map(String::as_str).collect());
        let prefixes = whole.char_indices().map(|(at, letter)| &whole[..at + letter.len_utf8()]);
        let cut = prefixes.filter_map(|prefix| stops.iter().filter_map(|stop| prefix.strip_suffix(stop)).min()).next();
        let (sent, reason) = run(&pieces, &(0..pieces.len() as TokenId).collect::<Vec<_>>(), &stops, pieces.len());
        prop_assert_eq!(sent.concat(), cut.unwrap_or(&whole));
        prop_assert_eq!(reason, Some(if cut.is_some() { StopString } else { Length }));
    }
}
