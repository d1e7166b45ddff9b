use std::mem::discriminant;

use decode_core::SimdLevel;
use fearless_simd::Level;

use crate::Error;
use crate::kernels::Vectors;

const VARIABLE: &str = "DECODE_INSTRUCTION_SET";

/// The kernels that one kind of processor runs. This processor can run them too.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    /// For attention, norms and activations.
    level: Level,
    /// For products with weights.
    vectors: Vectors,
}

impl InstructionSet {
    /// Those of this processor, from the best down to the portable one.
    pub fn available() -> Vec<Self> {
        let with_level = |vectors| {
            let level = match vectors {
                // `fearless_simd` gives AVX2 to a processor with AVX-512 and no VNNI.
                #[cfg(target_arch = "x86_64")]
                Vectors::Avx512(_) | Vectors::Avx2Vnni(..) | Vectors::Avx2(_) => {
                    Level::new().as_avx2().map_or(Level::new(), Level::Avx2)
                }
                Vectors::Portable => Level::baseline(),
                #[allow(unreachable_patterns, reason = "some targets have only the portable kernels")]
                _ => Level::new(),
            };
            Self { level, vectors }
        };
        Vectors::available().into_iter().map(with_level).collect()
    }

    /// `avx512-vnni`, `avx512`, `avx2-vnni`, `avx2`, `neon-i8mm`, `neon-dotprod` or `portable`.
    pub fn name(self) -> &'static str {
        match self.vectors {
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx512Vnni(..) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx2Vnni(..) => "avx2-vnni",
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Vectors::NeonMatrixProduct(_) => "neon-i8mm",
            #[cfg(target_arch = "aarch64")]
            Vectors::NeonDotProduct(_) => "neon-dotprod",
            Vectors::Portable => "portable",
        }
    }

    /// The one that the environment names, or else the current one.
    pub(crate) fn usual() -> Result<Self, Error> {
        match std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => Self::named(&name.to_string_lossy()),
            None => Ok(Self::current()),
        }
    }

    fn named(name: &str) -> Result<Self, Error> {
        let sets = Self::available();
        sets.iter().copied().find(|set| set.name() == name).ok_or_else(|| Error::InstructionSet {
            variable: VARIABLE,
            given: name.to_owned(),
            available: sets.iter().map(|set| set.name()).collect(),
        })
    }

    /// The best one, or where a lower level is in force on this thread, the plainest that has that level.
    pub(crate) fn current() -> Self {
        let (level, available) = (Level::from(SimdLevel::current()), Self::available());
        let is_current = |other: Level| discriminant(&other) == discriminant(&level);
        let set = match is_current(Level::new()) {
            true => available.first(),
            false => available.iter().rfind(|set| is_current(set.level)),
        };
        Self { level, vectors: set.map_or(Vectors::Portable, |set| set.vectors) }
    }

    pub(crate) fn level(self) -> Level {
        self.level
    }

    pub(crate) fn vectors(self) -> Vectors {
        self.vectors
    }
}

#[test]
fn each_set_is_found_by_its_name_and_another_name_is_an_error_that_lists_them() {
    let error = InstructionSet::named("avx3").unwrap_err().to_string();
    assert!(error.starts_with("DECODE_INSTRUCTION_SET is \"avx3\""), "{error}");
    for set in InstructionSet::available() {
        assert_eq!(discriminant(&InstructionSet::named(set.name()).unwrap().vectors), discriminant(&set.vectors));
        assert!(error.contains(set.name()), "{error}");
    }
}
