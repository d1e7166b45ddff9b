//! A table of fixed size from a context to the tokens that a model has predicted after it.

use decode_core::TokenId;

/// The tokens that are kept of a row, and for a context. With them an entry fills one cache line.
pub(crate) const KEPT: usize = 8;
/// The entries that a key may use. The one that was written longest ago gives way.
const WAYS: usize = 4;
/// A share of 1, as it is stored.
const WHOLE: f32 = u16::MAX as f32;

/// A row's best tokens with their shares, which add up to 1.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prediction {
    pub(super) tokens: [(TokenId, f32); KEPT],
    pub(super) len: usize,
}

impl Prediction {
    pub(super) fn tokens(&self) -> &[(TokenId, f32)] {
        &self.tokens[..self.len]
    }
}

/// The running mean of the predictions after one context.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Entry {
    /// A hash of the scope and the context.
    pub(crate) key: u64,
    /// How many rows it has seen. It is 0 only in a free entry.
    pub(crate) rows: u32,
    /// By falling share. Those with a share of 0 are padding.
    pub(crate) tokens: [TokenId; KEPT],
    pub(crate) shares: [u16; KEPT],
    /// The table's epoch when this was last written.
    pub(crate) epoch: u32,
}

impl Entry {
    pub(super) fn predicted(&self) -> impl Iterator<Item = (TokenId, f32)> {
        let listed = self.tokens.into_iter().zip(self.shares).take_while(|&(_, share)| share > 0);
        listed.map(|(token, share)| (token, f32::from(share) / WHOLE))
    }

    /// Moves the mean towards a row. Older rows together count for no more than `memory` of them.
    fn blend(&mut self, row: &Prediction, memory: f32) {
        let rate = 1.0 / (1.0 + (self.rows as f32).min(memory));
        let (mut merged, mut len) = ([(0, 0.0); 2 * KEPT], 0);
        for (token, share) in self.predicted() {
            merged[len] = (token, share * (1.0 - rate));
            len += 1;
        }
        for &(token, share) in row.tokens() {
            let place = merged[..len].iter().position(|&(known, _)| known == token).unwrap_or(len);
            merged[place] = (token, merged[place].1 + share * rate);
            len = len.max(place + 1);
        }
        merged[..len].sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        for (place, &(token, share)) in merged[..KEPT].iter().enumerate() {
            (self.tokens[place], self.shares[place]) = (token, (share * WHOLE) as u16);
        }
        self.rows = self.rows.saturating_add(1);
    }
}

/// It takes its memory at the first write, all at once.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// Each by how lately its entries were written, the latest first.
    buckets: Vec<[Entry; WAYS]>,
    bucket_count: usize,
    /// Tells what has been written since a save. Entries from a file have epoch 0.
    epoch: u32,
}

impl Table {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { buckets: Vec::new(), bucket_count: max_bytes / size_of::<[Entry; WAYS]>(), epoch: 1 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.buckets.capacity() * size_of::<[Entry; WAYS]>()
    }

    /// The most entries.
    pub(crate) fn capacity(&self) -> usize {
        self.bucket_count * WAYS
    }

    /// Keeps the storage.
    pub(super) fn clear(&mut self) {
        self.buckets.clear();
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<&Entry> {
        self.buckets.get(self.bucket(key))?.iter().find(|entry| entry.key == key && entry.rows > 0)
    }

    pub(super) fn learn(&mut self, key: u64, row: &Prediction, memory: f32) {
        let epoch = self.epoch;
        let entry = self.bring_to_front(key);
        entry.blend(row, memory);
        entry.epoch = epoch;
    }

    /// Puts in an entry from a file, as the latest.
    pub(crate) fn restore(&mut self, entry: Entry) {
        *self.bring_to_front(entry.key) = Entry { epoch: 0, ..entry };
    }

    /// The entries written in `epoch` or later, roughly oldest first. Restored in this order, they make the same table.
    pub(crate) fn written_since(&self, epoch: u32) -> impl Iterator<Item = &Entry> {
        let entries = (0..WAYS).rev().flat_map(|way| self.buckets.iter().map(move |bucket| &bucket[way]));
        entries.filter(move |entry| entry.rows > 0 && entry.epoch >= epoch)
    }

    /// Starts an epoch, and returns its number.
    pub(crate) fn next_epoch(&mut self) -> u32 {
        self.epoch = self.epoch.saturating_add(1);
        self.epoch
    }

    fn bucket(&self, key: u64) -> usize {
        (((key >> 32) * self.bucket_count as u64) >> 32) as usize
    }

    /// The entry for `key`, which is made if there is none.
    fn bring_to_front(&mut self, key: u64) -> &mut Entry {
        if self.buckets.is_empty() {
            self.buckets.reserve_exact(self.bucket_count);
            self.buckets.resize(self.bucket_count, Default::default());
        }
        let index = self.bucket(key);
        let bucket = &mut self.buckets[index];
        let way = bucket.iter().position(|entry| entry.key == key).unwrap_or(WAYS - 1);
        bucket[..=way].rotate_right(1);
        if bucket[0].key != key {
            bucket[0] = Entry { key, ..Entry::default() };
        }
        &mut bucket[0]
    }
}
