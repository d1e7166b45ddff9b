use memmap2::MmapMut;

use crate::Error;

/// Zeroed, page-aligned memory, on huge pages where the system has them: streaming then misses the TLB far less.
pub(crate) fn allocate(bytes: usize) -> Result<MmapMut, Error> {
    let memory = MmapMut::map_anon(bytes).map_err(|cause| Error::Memory { bytes, cause })?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}
