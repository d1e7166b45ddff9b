//! Numbered places in pages of memory that come and go with them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use decode_core::kept::Places;
use memmap2::MmapMut;

use crate::{Error, memory};

/// The lowest free place is used first, so that neighbouring tokens mostly get neighbouring places.
#[derive(Debug)]
pub(crate) struct Pool {
    page_places: usize,
    page_bytes: usize,
    /// The unused pages that stay mapped, since drafts come and go with every step.
    spare_pages: usize,
    pages: Vec<Page>,
    free: BinaryHeap<Reverse<usize>>,
    /// No place from this one on has been given out.
    end: usize,
}

#[derive(Debug, Default)]
struct Page {
    memory: Option<MmapMut>,
    used: usize,
}

impl Pool {
    /// A pool whose pages have many places.
    pub(super) fn of_pages(page_places: usize, place_bytes: usize) -> Self {
        let page_bytes = page_places * place_bytes;
        Self { page_places, page_bytes, spare_pages: 1, pages: Vec::new(), free: BinaryHeap::new(), end: 0 }
    }

    /// A pool in which each place is a page of its own.
    pub(super) fn of_buffers(bytes: usize, spare: usize) -> Self {
        Self { spare_pages: spare, ..Self::of_pages(1, bytes) }
    }

    pub(super) fn bytes(&self) -> usize {
        self.pages.iter().filter(|page| page.memory.is_some()).count() * self.page_bytes
    }

    pub(crate) fn page(&self, index: usize) -> &[u8] {
        self.pages[index].memory.as_deref().unwrap_or_default()
    }

    pub(crate) fn page_mut(&mut self, index: usize) -> &mut [u8] {
        self.pages[index].memory.as_deref_mut().unwrap_or_default()
    }

    /// The pages with these numbers, which must rise.
    pub(crate) fn pages_mut<'a>(&'a mut self, indices: &'a [usize]) -> impl Iterator<Item = &'a mut [u8]> {
        let (mut pages, mut passed) = (self.pages.iter_mut(), 0);
        indices.iter().map(move |&index| {
            let page = pages.nth(index - passed);
            passed = index + 1;
            page.and_then(|page| page.memory.as_deref_mut()).unwrap_or_default()
        })
    }
}

impl Places for Pool {
    type Error = Error;

    fn take(&mut self) -> Result<usize, Error> {
        let place = self.free.pop().map_or(self.end, |Reverse(place)| place);
        self.end = self.end.max(place + 1);
        self.pages.resize_with(self.end.div_ceil(self.page_places), Page::default);
        let page = &mut self.pages[place / self.page_places];
        page.used += 1;
        if page.memory.is_none() {
            page.memory = Some(memory::allocate_resident(self.page_bytes)?);
        }
        Ok(place)
    }

    fn give_back(&mut self, place: usize) {
        self.pages[place / self.page_places].used -= 1;
        self.free.push(Reverse(place));
    }

    /// Returns the memory of unused pages to the system.
    fn trim(&mut self) {
        for page in self.pages.iter_mut().filter(|page| page.used == 0).skip(self.spare_pages) {
            page.memory = None;
        }
    }
}
