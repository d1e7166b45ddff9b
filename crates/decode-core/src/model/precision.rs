//! How a runner stores its numbers. The enums are exhaustive, so a runner must take or refuse each new kind by name.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The numbers that a model's cache of keys and values holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheType {
    /// 32-bit floats, exactly as they were computed.
    F32,
    /// 16-bit floats. They take half the memory, which also makes long contexts faster.
    F16,
    /// 16-bit integers, with a scale for each head of each token. They are about as large and as precise as 16-bit
    /// floats, and x86 processors multiply them faster.
    I16,
    /// 8-bit integers, with a scale for each 32. They take little more than half the memory of 16 bits.
    Q8_0,
}

/// The blocks that weights can be quantised to while they are loaded. They are those of GGUF files of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantization {
    /// 8.5 bits a weight.
    Q8_0,
    /// 4.5 bits a weight. The embedding and the head take 8.5.
    Q4_0,
}

macro_rules! names {
    ($kind:ident, $what:literal, $($variant:ident: $name:literal),*) => {
        impl $kind {
            /// The names that [`FromStr`] takes.
            pub const NAMES: &[&str] = &[$($name),*];

            /// Its name in flags and settings.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }

        impl FromStr for $kind {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::UnknownName { what: $what, name: name.to_owned(), known: Self::NAMES }),
                }
            }
        }
    };
}
names!(CacheType, "cache type", F32: "f32", F16: "f16", I16: "i16", Q8_0: "q8_0");
names!(Quantization, "quantisation", Q8_0: "q8_0", Q4_0: "q4_0");
