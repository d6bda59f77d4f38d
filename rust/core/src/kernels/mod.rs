//! The inner loops, once for each instruction set.
//!
//! A value of a kernel's type proves that the processor has its instructions. Code that is generic
//! over [`Kernel`] is compiled once for each, so the loops inline into their callers.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use plain::Plain;

use crate::{Error, Result};

/// Codes cover a multiple of this many dimensions.
pub const BLOCK: usize = 128;
/// How many sign codes are scored at once.
pub const SIGN_BATCH: usize = 16;
/// How many 4-bit codes are scored at once.
pub const CODE_BATCH: usize = 4;

/// What each value of each nibble of 32 bytes of signs adds to a sum. The indices are the byte's
/// place among 16, the nibble (low first), which 16 bytes, and the nibble's value.
pub type SignTables = [[[[u8; 16]; 2]; 2]; 16];

pub trait Kernel: Copy + Send + Sync {
    /// Calls `work`, which should be `#[inline(always)]`, with this instruction set enabled.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;

    fn dot(self, left: &[f32], right: &[f32]) -> f32;

    /// The product of each left vector with each right one. Rounding may differ from `dot`'s.
    #[inline(always)]
    fn dots<const N: usize>(self, left: [&[f32]; N], right: [&[f32]; 4]) -> [[f32; 4]; N] {
        left.map(|left| right.map(|right| self.dot(left, right)))
    }

    fn squared_l2(self, left: &[f32], right: &[f32]) -> f32;

    /// Dot products with 4-bit codes. Byte `i` of a block holds dimensions `i` and `64 + i`.
    fn code_dots(self, query: &[[i8; BLOCK]], codes: [&[u8]; CODE_BATCH]) -> [i32; CODE_BATCH];

    /// For each sign code, the sum of the table entries that its nibbles select.
    fn sign_sums(self, tables: &[SignTables], signs: &[&[u8]; SIGN_BATCH]) -> [u16; SIGN_BATCH];

    /// The Walsh-Hadamard transform, not normalised.
    #[inline(always)]
    fn hadamard(self, block: &mut [f32; BLOCK]) {
        plain::hadamard(block);
    }

    /// Integers that fit a byte, as bytes.
    #[inline(always)]
    fn narrow(self, values: &[i32; BLOCK]) -> [i8; BLOCK] {
        values.map(|value| value as i8)
    }

    /// One bit for each value that is at most `limit`.
    #[inline(always)]
    fn bits_within(self, values: &[f32; 8], limit: f32) -> u8 {
        (0..8).fold(0, |bits, lane| bits | u8::from(values[lane] <= limit) << lane)
    }

    /// One bit for each byte that is not zero.
    #[inline(always)]
    fn nonzero_bits(self, bytes: &[u8; 64]) -> u64 {
        plain::nonzero_bits(bytes)
    }
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Plain(Plain),
}

impl Isa {
    /// Fastest first.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Neon),
            Some(Self::Plain(Plain)),
        ];
        detected.into_iter().flatten().collect()
    }

    /// The one that `HARDWON_KERNEL` names, or else the fastest.
    pub fn chosen() -> Result<Self> {
        static AVAILABLE: LazyLock<Vec<Isa>> = LazyLock::new(Isa::available);
        let wanted = std::env::var("HARDWON_KERNEL").unwrap_or_default().trim().to_lowercase();
        let found = AVAILABLE.iter().find(|isa| wanted.is_empty() || isa.name() == wanted);
        found.copied().ok_or_else(|| {
            let names = Vec::from_iter(AVAILABLE.iter().map(|isa| isa.name())).join(", ");
            Error::Kernel(format!("HARDWON_KERNEL is {wanted:?}, but this processor runs: {names}"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Plain(_) => "plain",
        }
    }
}

/// Evaluates `$work`, compiled for `$isa`, with `$kernel` bound to its [`Kernel`].
macro_rules! dispatch {
    ($isa:expr, |$kernel:ident| $work:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512($kernel) => $crate::kernels::compiled!($kernel, $work),
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2($kernel) => $crate::kernels::compiled!($kernel, $work),
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon($kernel) => $crate::kernels::compiled!($kernel, $work),
            $crate::Isa::Plain($kernel) => $crate::kernels::compiled!($kernel, $work),
        }
    };
}

/// Evaluates `$work`, compiled for the instruction set of `$kernel`.
macro_rules! compiled {
    ($kernel:expr, $work:expr) => {
        $crate::kernels::Kernel::run(
            $kernel,
            #[inline(always)]
            || $work,
        )
    };
}

pub(crate) use {compiled, dispatch};

/// Calls `visit` with the place of each value that is at most `limit`, with few branches.
#[inline(always)]
pub fn each_within(kernel: impl Kernel, values: &[f32], limit: f32, mut visit: impl FnMut(usize)) {
    for (first, values) in (0..).step_by(64).zip(values.chunks(64)) {
        let mut bits = 0;
        for (shift, values) in (0..).step_by(8).zip(values.as_chunks().0) {
            bits |= u64::from(kernel.bits_within(values, limit)) << shift;
        }
        if let Some(last) = values.last_chunk() {
            bits |= u64::from(kernel.bits_within(last, limit)) << (values.len() - 8);
        } else {
            bits =
                values.iter().rev().fold(0, |bits, &value| bits << 1 | u64::from(value <= limit));
        }
        while bits != 0 {
            visit(first + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
