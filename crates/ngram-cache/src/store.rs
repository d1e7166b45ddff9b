//! The text of finished requests and its index, within a bound in bytes.
//!
//! An automaton cannot forget, so text is evicted by generations. Once the serving generation is two thirds full, new
//! text also goes into its successor, which takes over when the first is full. A draft thus reads one index, and
//! nothing ever pauses for a rebuild.

use decode_core::{History, TokenId};
use hashbrown::HashMap;

use crate::index::{Index, Sighting, StateId, reserve_tightly};
use crate::search::StoredText;

/// The fraction of the bound at which a generation is full. With its successor it then takes seven eighths, which
/// leaves room for the next growth of an array.
const FULL_GENERATION: (usize, usize) = (21, 32);
/// The fraction of a full generation at which its successor starts. Earlier would keep more text through a change of
/// generations, at the price of indexing more of it twice.
const SUCCESSOR_STARTS: (usize, usize) = (2, 3);

/// A sequence and the scope that it belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Text<'a> {
    pub(crate) scope: u64,
    pub(crate) history: History<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope {
    root: StateId,
    pub(crate) sequences: usize,
    pub(crate) tokens: usize,
}

#[derive(Clone, Copy, Debug)]
struct Record {
    scope: u64,
    start: u32,
    prompt_len: u32,
}

#[derive(Debug, Default)]
struct Generation {
    index: Index,
    scopes: HashMap<u64, Scope>,
    tokens: Vec<TokenId>,
    records: Vec<Record>,
    /// Where the last record ends in the index, while more of it may come.
    tip: Option<StateId>,
}

impl Generation {
    fn bytes(&self) -> usize {
        let text = self.tokens.capacity() * size_of::<TokenId>() + self.records.capacity() * size_of::<Record>();
        text + self.index.bytes() + self.scopes.allocation_size()
    }

    fn append(&mut self, scope: u64, token: TokenId, generated: bool) {
        let Self { index, scopes, tokens, records, tip } = self;
        let own = scopes.entry(scope).or_insert_with(|| Scope { root: index.add_root(), sequences: 0, tokens: 0 });
        if tip.is_none() {
            own.sequences += 1;
            reserve_tightly(records, 1);
            records.push(Record { scope, start: tokens.len() as u32, prompt_len: 0 });
        }
        *tip = Some(index.append(tip.unwrap_or(own.root), Sighting { token, place: own.tokens as u32, generated }));
        own.tokens += 1;
        records.last_mut().expect("a record is open").prompt_len += u32::from(!generated);
        reserve_tightly(tokens, 1);
        tokens.push(token);
    }
}

#[derive(Debug)]
pub(crate) struct Store {
    serving: Generation,
    successor: Option<Generation>,
    max_bytes: usize,
    /// Tokens ever appended.
    appended: u64,
}

impl Store {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { serving: Generation::default(), successor: None, max_bytes, appended: 0 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.serving.bytes() + self.successor.as_ref().map_or(0, Generation::bytes)
    }

    pub(crate) fn appended(&self) -> u64 {
        self.appended
    }

    /// The text of one scope, unless it has none.
    pub(crate) fn text(&self, scope: u64) -> Option<StoredText<'_>> {
        let Scope { root, tokens, .. } = self.scope(scope)?;
        Some(StoredText { index: &self.serving.index, root, len: tokens as u32, version: self.appended })
    }

    pub(crate) fn scope(&self, scope: u64) -> Option<Scope> {
        self.serving.scopes.get(&scope).copied()
    }

    /// Tokens held, in all scopes.
    pub(crate) fn tokens(&self) -> usize {
        self.serving.tokens.len()
    }

    /// The sequences that reach past the first `appended` tokens ever stored, oldest first.
    pub(crate) fn texts_since(&self, appended: u64) -> impl Iterator<Item = Text<'_>> {
        let Generation { tokens, records, .. } = &self.serving;
        let skip = (tokens.len() as u64).saturating_sub(self.appended - appended) as usize;
        let ends = records.iter().skip(1).map(|record| record.start as usize).chain([tokens.len()]);
        records.iter().zip(ends).filter(move |&(_, end)| end > skip).map(|(record, end)| Text {
            scope: record.scope,
            history: History::new(&tokens[record.start as usize..end], record.prompt_len as usize),
        })
    }

    /// Makes the next token the first of a sequence.
    pub(crate) fn start_sequence(&mut self) {
        self.serving.tip = None;
        if let Some(successor) = &mut self.successor {
            successor.tip = None;
        }
    }

    pub(crate) fn append(&mut self, scope: u64, token: TokenId, generated: bool) {
        self.appended += 1;
        self.serving.append(scope, token, generated);
        if let Some(successor) = &mut self.successor {
            successor.append(scope, token, generated);
        }
        let full = share_of(self.max_bytes, FULL_GENERATION);
        while self.serving.bytes() > full || self.bytes() > self.max_bytes {
            self.serving = self.successor.take().unwrap_or_default();
        }
        if self.successor.is_none() && self.serving.bytes() > share_of(full, SUCCESSOR_STARTS) {
            self.successor = Some(Generation::default());
        }
    }
}

fn share_of(bytes: usize, (numerator, denominator): (usize, usize)) -> usize {
    bytes / denominator * numerator
}
