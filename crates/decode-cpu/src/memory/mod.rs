//! Large allocations, which may fail, and how much room there is for them.

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux;

use memmap2::MmapMut;

use crate::Error;

/// Zeroed, page-aligned memory, on huge pages where the system has them: streaming then misses the TLB far less.
pub(crate) fn allocate(bytes: usize) -> Result<MmapMut, Error> {
    let memory = MmapMut::map_anon(bytes).map_err(|cause| Error::Memory { bytes, cause })?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

/// The bytes that this process can still take, where `weights` is what its model has just taken.
pub(crate) fn free(weights: usize) -> usize {
    /// For a system that does not say. It is little enough for a laptop, and holds a long chat with a small model.
    const ASSUMED: u64 = 4 << 30;
    usize::try_from(reported(weights as u64).unwrap_or(ASSUMED)).unwrap_or(usize::MAX)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn reported(_weights: u64) -> Option<u64> {
    linux::free(&|path| std::fs::read_to_string(path).ok())
}

/// These systems compress or page out what other programs hold, so what they call available says little.
#[cfg(any(target_os = "macos", windows))]
fn reported(weights: u64) -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.total_memory().checked_sub(weights)
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "macos", windows)))]
fn reported(_weights: u64) -> Option<u64> {
    None
}
