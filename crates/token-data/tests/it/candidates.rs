use token_data::{Error, RawTokenDataArray, TokenData, TokenDataArray, TokenId};

fn ids(candidates: &TokenDataArray) -> Vec<TokenId> {
    candidates.iter().map(TokenData::id).collect()
}

fn four() -> TokenDataArray {
    TokenDataArray::from_logits(&[1.0, 4.0, 2.0, 3.0])
}

#[test]
fn setters_change_what_getters_read() {
    let mut candidate = TokenData::new(1, 2.0, 0.25);
    candidate.set_id(7);
    candidate.set_logit(-1.0);
    candidate.set_p(0.5);
    assert_eq!((candidate.id(), candidate.logit(), candidate.p()), (7, -1.0, 0.5));
}

#[test]
fn a_new_array_is_lent_unsorted_with_nothing_selected() {
    assert_eq!(four().lend(|raw| (raw.size, raw.selected, raw.sorted)).unwrap(), (4, -1, false));
    assert_eq!(TokenDataArray::default().lend(|raw| raw.size).unwrap(), 0);
}

#[test]
fn sorting_puts_nan_last_and_ties_by_id() {
    let mut candidates = TokenDataArray::from_logits(&[f32::NAN, -0.0, 0.0, f32::INFINITY, -1.0, f32::NEG_INFINITY]);
    candidates.select(0);
    candidates.sort();
    assert_eq!(ids(&candidates), [3, 1, 2, 4, 0, 5]);
    assert!(candidates.is_sorted() && candidates.selected().is_none());
    candidates.as_mut_slice()[5].set_logit(1.0);
    assert!(!candidates.is_sorted());
}

/// Sorts, drops the best and the worst, and selects the last, as llama.cpp's samplers would.
#[allow(unsafe_code, reason = "it stands in for C")]
extern "C" fn sort_and_trim(raw: &mut RawTokenDataArray) {
    // SAFETY: `lend` hands over `size` candidates at `data`, and nothing else touches them during the call.
    let candidates = unsafe { std::slice::from_raw_parts_mut(raw.data, raw.size) };
    candidates.sort_by(|a, b| b.logit().total_cmp(&a.logit()));
    (raw.data, raw.size, raw.selected, raw.sorted) = (raw.data.wrapping_add(1), raw.size - 2, 1, true);
}

#[test]
fn c_may_reorder_shrink_and_advance() {
    let mut candidates = four();
    candidates.lend(|raw| sort_and_trim(raw)).unwrap();
    assert_eq!(ids(&candidates), [3, 2]);
    assert_eq!((candidates.selected().map(TokenData::id), candidates.is_sorted()), (Some(2), true));
    assert_eq!(candidates.lend(|raw| (raw.size, raw.selected, raw.sorted)).unwrap(), (2, 1, true));
}

#[test]
fn false_marks_from_c_are_dropped() {
    for selected in [2, -7, i64::MAX] {
        let mut candidates = four();
        candidates.lend(|raw| (raw.size, raw.selected, raw.sorted) = (2, selected, true)).unwrap();
        assert_eq!((ids(&candidates), candidates.selected_index(), candidates.is_sorted()), (vec![0, 1], None, false));
    }
}

#[test]
fn a_view_outside_the_storage_is_an_error() {
    let faults: [fn(&mut RawTokenDataArray); 6] = [
        |raw| raw.size += 1,
        |raw| raw.size = usize::MAX,
        |raw| raw.data = raw.data.wrapping_add(1),
        |raw| raw.data = raw.data.wrapping_sub(1),
        |raw| raw.data = std::ptr::null_mut(),
        |raw| (raw.data, raw.size) = (raw.data.wrapping_byte_add(4), 1),
    ];
    for fault in faults {
        let mut candidates = four();
        assert!(matches!(candidates.lend(fault), Err(Error::ForeignCandidates { lent: 4, .. })));
        assert!(candidates.is_empty());
    }
}
