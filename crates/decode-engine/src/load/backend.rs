use std::fmt;
use std::str::FromStr;

/// What runs a model. Each needs the feature of its [name](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Our own runner, for safetensors and GGUF.
    Cpu,
    /// llama.cpp, for GGUF files of any architecture.
    LlamaCpp,
    /// Burn on the CPU, through `ndarray`.
    NdArray,
    /// Burn on the CPU.
    Flex,
    /// Burn on a GPU.
    Wgpu,
}

impl Backend {
    const ALL: [Self; 5] = [Self::Cpu, Self::LlamaCpp, Self::NdArray, Self::Flex, Self::Wgpu];

    /// The names that [`FromStr`] takes.
    pub const NAMES: &[&str] = &["cpu", "llama-cpp", "ndarray", "flex", "wgpu"];

    /// Its name in flags and settings, which is also its feature's.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = decode_core::Error;

    fn from_str(name: &str) -> decode_core::Result<Self> {
        let unknown = || decode_core::Error::UnknownName { what: "backend", name: name.into(), known: Self::NAMES };
        Self::ALL.into_iter().find(|backend| backend.name() == name).ok_or_else(unknown)
    }
}
