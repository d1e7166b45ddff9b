//! The loop that BPE and SentencePiece share: join the cheapest pair of neighbours, while there is one.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, HashMap};

use decode_files::Object;

use crate::Result;

/// BPE's merges: the place of each in the list, by its two pieces with a space between them.
pub(super) struct Merges(HashMap<String, u32>);

impl Merges {
    pub(super) fn read(keys: &mut Object) -> Result<Self> {
        let merges: Vec<String> = keys.take("tokenizer.ggml.merges")?;
        let mut ranks = HashMap::with_capacity(merges.len());
        for (rank, pair) in (0..).zip(merges) {
            ranks.entry(pair).or_insert(rank);
        }
        Ok(Self(ranks))
    }

    pub(super) fn apply<'a>(&self, word: &'a str) -> Vec<&'a str> {
        let mut key = String::new();
        merge(word, |pair, middle| {
            key.clear();
            key.extend([&pair[..middle], " ", &pair[middle..]]);
            self.0.get(&key).map(|&rank| f64::from(rank))
        })
    }
}

/// Splits `word` into characters and joins them. Of pairs that cost the same, the leftmost goes first.
///
/// `cost` is given two neighbours as one text, and the length of the first. It says `None` if they cannot join.
pub(super) fn merge(word: &str, mut cost: impl FnMut(&str, usize) -> Option<f64>) -> Vec<&str> {
    // Pieces are known by the offset at which they start.
    let mut pieces: Vec<Option<Piece>> = vec![None; word.len()];
    let mut previous = None;
    for (start, character) in word.char_indices() {
        pieces[start] = Some(Piece { previous, end: start + character.len_utf8() });
        previous = Some(start);
    }
    let mut pair_at = |pieces: &[Option<Piece>], start: usize| {
        let (middle, end) = span_of_pair(pieces, start)?;
        Some(Pair { cost: cost(&word[start..end], middle - start)?, start, end })
    };

    let mut queue: BinaryHeap<Pair> = word.char_indices().filter_map(|(start, _)| pair_at(&pieces, start)).collect();
    while let Some(Pair { start, end, .. }) = queue.pop() {
        // One of the two may have joined another since the pair was queued.
        let Some((middle, _)) = span_of_pair(&pieces, start).filter(|&(_, now)| now == end) else { continue };
        let previous = pieces[start].and_then(|piece| piece.previous);
        (pieces[start], pieces[middle]) = (Some(Piece { previous, end }), None);
        if let Some(Some(next)) = pieces.get_mut(end) {
            next.previous = Some(start);
        }
        queue.extend(previous.and_then(|previous| pair_at(&pieces, previous)));
        queue.extend(pair_at(&pieces, start));
    }
    pieces.iter().enumerate().filter_map(|(start, piece)| Some(&word[start..piece.as_ref()?.end])).collect()
}

#[derive(Clone, Copy)]
struct Piece {
    previous: Option<usize>,
    end: usize,
}

/// The ends of the piece at `start` and of the one after it.
fn span_of_pair(pieces: &[Option<Piece>], start: usize) -> Option<(usize, usize)> {
    let middle = pieces[start]?.end;
    Some((middle, pieces.get(middle)?.as_ref()?.end))
}

struct Pair {
    cost: f64,
    start: usize,
    end: usize,
}

/// The greatest is the one to join first.
impl Ord for Pair {
    fn cmp(&self, other: &Self) -> Ordering {
        other.cost.total_cmp(&self.cost).then(other.start.cmp(&self.start))
    }
}

impl PartialOrd for Pair {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Pair {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Pair {}
