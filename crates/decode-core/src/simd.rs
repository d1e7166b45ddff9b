use std::cell::Cell;

use fearless_simd::Level;

/// An instruction set that this processor has. The best one is used unless a test asks for another.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(Level);

thread_local! {
    static CHOSEN: Cell<Option<SimdLevel>> = const { Cell::new(None) };
}

impl SimdLevel {
    /// The level in force on this thread.
    #[inline]
    pub fn current() -> Self {
        CHOSEN.get().unwrap_or_else(|| Self(Level::new()))
    }

    /// The levels worth testing here, from the best down to the portable one.
    pub fn available() -> Vec<Self> {
        let mut levels = vec![Level::new()];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        levels.extend(Level::new().as_avx2().map(Level::Avx2));
        levels.push(Level::baseline());
        #[cfg(feature = "testing")]
        levels.push(Level::fallback());
        levels.dedup_by_key(|level| std::mem::discriminant(level));
        levels.into_iter().map(Self).collect()
    }

    /// Runs `work` with this level in force on this thread.
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<SimdLevel>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CHOSEN.set(self.0);
            }
        }
        let _restore = Restore(CHOSEN.replace(Some(self)));
        work()
    }
}

impl From<SimdLevel> for Level {
    #[inline]
    fn from(level: SimdLevel) -> Self {
        level.0
    }
}
