use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_cube::groups::COLUMNS;
use decode_cube::order::{NOTHING_KEY, beats, key_of};

/// The longest list. Once it is sorted, each thread has room to offer one more token.
pub(super) const MAX_COUNT: usize = COLUMNS;
const CAPACITY: usize = MAX_COUNT + COLUMNS;

/// The best tokens that the threads of a cube have offered, in shared memory. Every thread must make every call.
#[derive(CubeType)]
pub(super) struct Shortlist {
    keys: Shared<[u32]>,
    tokens: Shared<[u32]>,
    len: Shared<[Atomic<u32>]>,
    /// How many tokens to keep, from 1 to `MAX_COUNT`.
    count: usize,
    /// The token that an offer must beat: the last of a full list, as of the last sort.
    last_key: u32,
    last_token: u32,
}

#[cube]
impl Shortlist {
    pub(super) fn new(count: usize) -> Shortlist {
        let len = Shared::<[Atomic<u32>]>::new_slice(1usize);
        if UNIT_POS == 0 {
            len[0].store(0u32);
        }
        sync_cube();
        Shortlist {
            keys: Shared::<[u32]>::new_slice(CAPACITY),
            tokens: Shared::<[u32]>::new_slice(CAPACITY),
            len,
            count,
            last_key: NOTHING_KEY,
            last_token: 0u32,
        }
    }

    /// The token at a place in the list, which is its rank after a sort.
    pub(super) fn token(&self, place: usize) -> u32 {
        self.tokens[place]
    }

    /// Adds this thread's token if it may be among the best. No token may be offered twice, except at minus infinity.
    pub(super) fn offer(&mut self, bits: u32, token: u32) {
        let key = key_of(bits);
        if beats(key, token, self.last_key, self.last_token) {
            let place = self.len[0].fetch_add(1u32) as usize;
            self.keys[place] = key;
            self.tokens[place] = token;
        }
        if self.agreed_len() > MAX_COUNT {
            self.sort();
        }
    }

    /// Puts the best `count` tokens in order, drops the rest, and returns how many there are.
    pub(super) fn sort(&mut self) -> usize {
        let len = self.agreed_len();
        let (front, back) = (UNIT_POS as usize, UNIT_POS as usize + MAX_COUNT);
        let (front_key, front_token, front_rank) = (self.keys[front], self.tokens[front], self.rank(front, len));
        let (back_key, back_token, back_rank) = (self.keys[back], self.tokens[back], self.rank(back, len));
        sync_cube();
        self.put(front_rank, front_key, front_token);
        self.put(back_rank, back_key, back_token);
        let kept = len.min(self.count);
        if UNIT_POS == 0 {
            self.len[0].store(kept as u32);
        }
        sync_cube();
        if kept == self.count {
            self.last_key = self.keys[kept - 1];
            self.last_token = self.tokens[kept - 1];
        }
        kept
    }

    /// Sorts, copies out the tokens whose neighbours may be among the best, and returns how many there are.
    pub(super) fn copy_leaders(&mut self, leaders: &mut [u32]) -> usize {
        let len = self.sort();
        leaders[UNIT_POS as usize] = self.tokens[UNIT_POS as usize];
        sync_cube();
        // The last token of a full list beats its neighbours, so they are all out.
        len.min(self.count - 1)
    }

    /// The length, after all threads' offers so far and before any later one.
    fn agreed_len(&self) -> usize {
        let len = workgroup_uniform_load_atomic(&self.len[0]);
        sync_cube();
        len as usize
    }

    /// How many tokens beat the one at `place`. An empty place ranks below them all.
    fn rank(&self, place: usize, len: usize) -> usize {
        let mut rank = CAPACITY.runtime();
        if place < len {
            let (key, token) = (self.keys[place], self.tokens[place]);
            rank = 0;
            for other in 0..len {
                rank += usize::cast_from(beats(self.keys[other], self.tokens[other], key, token));
            }
        }
        rank
    }

    fn put(&mut self, rank: usize, key: u32, token: u32) {
        if rank < self.count {
            self.keys[rank] = key;
            self.tokens[rank] = token;
        }
    }
}
