//! Asks for memory before it is read.

/// The cache that a line is fetched into.
#[derive(Clone, Copy, Debug)]
pub(super) enum CacheLevel {
    First,
    Second,
}

impl CacheLevel {
    /// Asks for the line `ahead` bytes past `from` to be in this cache.
    #[inline(always)]
    pub(super) fn prefetch<T>(self, from: *const T, ahead: usize) {
        let address = from.cast::<i8>().wrapping_add(ahead);
        match self {
            Self::First => prefetch_with_hint::<3>(address),
            Self::Second => prefetch_with_hint::<2>(address),
        }
    }
}

#[inline(always)]
#[allow(unsafe_code)]
fn prefetch_with_hint<const HINT: i32>(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: A prefetch reads nothing and cannot fault at any address, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<HINT>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: The same holds on aarch64.
    unsafe {
        match HINT {
            3 => std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)),
            _ => std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)),
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
