use std::mem::discriminant;

use decode_core::SimdLevel;
use fearless_simd::Level;

use crate::kernels::quantised::Integers;

/// The kernels that one kind of processor runs. This processor can run them too.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    floats: Level,
    integers: Integers,
}

impl InstructionSet {
    /// Those of this processor, from the best down to the portable one.
    pub fn available() -> Vec<Self> {
        let with_floats = |integers| {
            let floats = match integers {
                // Processors with AVX-512 and no VNNI multiply floats with AVX2.
                #[cfg(target_arch = "x86_64")]
                Integers::Avx512(_) | Integers::Avx2(_) => Level::new().as_avx2().map_or(Level::new(), Level::Avx2),
                Integers::Portable => Level::baseline(),
                #[allow(unreachable_patterns, reason = "some targets have only the portable kernels")]
                _ => Level::new(),
            };
            Self { floats, integers }
        };
        Integers::available().into_iter().map(with_floats).collect()
    }

    /// `avx512-vnni`, `avx512`, `avx2`, `neon-dotprod` or `portable`.
    pub fn name(self) -> &'static str {
        match self.integers {
            #[cfg(target_arch = "x86_64")]
            Integers::Avx512Vnni(..) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Integers::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Integers::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Integers::NeonDotProduct(_) => "neon-dotprod",
            Integers::Portable => "portable",
        }
    }

    /// The best one, or where a lower level is in force on this thread, the plainest that has that level.
    pub(crate) fn current() -> Self {
        let (floats, available) = (Level::from(SimdLevel::current()), Self::available());
        let is_current = |level: Level| discriminant(&level) == discriminant(&floats);
        let set = match is_current(Level::new()) {
            true => available.first(),
            false => available.iter().rfind(|set| is_current(set.floats)),
        };
        Self { floats, integers: set.map_or(Integers::Portable, |set| set.integers) }
    }

    pub(crate) fn floats(self) -> Level {
        self.floats
    }

    pub(crate) fn integers(self) -> Integers {
        self.integers
    }
}
