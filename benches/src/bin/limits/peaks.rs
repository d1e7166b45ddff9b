//! Loops of nothing but the instructions that multiply bytes, with enough sums that none waits for another.

use std::arch::asm;

use decode_cpu::InstructionSet;

const ROUNDS: usize = 1 << 19;

/// Repeats the instructions, in which `\sum` is each of the registers of `$sums`. Registers 0 and 1 are the factors.
macro_rules! repeat {
    ($sums:literal, $($instruction:literal),*) => {
        for _ in 0..ROUNDS {
            // SAFETY: The instruction set is one of this processor's, and only registers that a call may change are touched.
            unsafe { asm!(concat!(".irp sum,", $sums), $($instruction,)* ".endr", clobber_abi("C"), options(nomem, nostack)) }
        }
    };
}

/// Runs the loop of an instruction set, and returns its count of products. The portable
/// kernels have no such loop.
#[cfg(target_arch = "x86_64")]
pub fn run(set: InstructionSet) -> Option<usize> {
    macro_rules! with_twelve_sums {
        ($bytes:literal, $($instruction:literal),*) => {{
            repeat!("4,5,6,7,8,9,10,11,12,13,14,15", $($instruction),*);
            Some(ROUNDS * 12 * $bytes)
        }};
    }
    match set.name() {
        "avx512-vnni" => with_twelve_sums!(64, r"vpdpbusd zmm\sum, zmm0, zmm1"),
        "avx512" => with_twelve_sums!(64, "vpmaddubsw zmm2, zmm0, zmm1", r"vpaddw zmm\sum, zmm\sum, zmm2"),
        "avx2-vnni" => with_twelve_sums!(32, r"{{vex}} vpdpbusd ymm\sum, ymm0, ymm1"),
        "avx2" => with_twelve_sums!(32, "vpmaddubsw ymm2, ymm0, ymm1", r"vpaddw ymm\sum, ymm\sum, ymm2"),
        _ => None,
    }
}

#[cfg(target_arch = "aarch64")]
pub fn run(set: InstructionSet) -> Option<usize> {
    macro_rules! with_sixteen_sums {
        ($products:literal, $($instruction:literal),*) => {{
            repeat!("16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31", $($instruction),*);
            Some(ROUNDS * 16 * $products)
        }};
    }
    match set.name() {
        "neon-i8mm" => with_sixteen_sums!(32, ".arch_extension i8mm", r"smmla v\sum\().4s, v0.16b, v1.16b"),
        "neon-dotprod" => with_sixteen_sums!(16, ".arch_extension dotprod", r"sdot v\sum\().4s, v0.16b, v1.16b"),
        _ => None,
    }
}
