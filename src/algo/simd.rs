//! Run-time choice of vector instructions, and the byte tests that kernels share.
//!
//! A kernel is written once, generic over [`Simd`], and marked `#[inline(always)]` so that it is
//! compiled again inside each instruction set's [`vectorized!`] arm. The scalar arm is its
//! portable twin.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x64};

/// The best instruction set of this CPU, unless `DEDUPIPE_SIMD` asks for a lesser one.
#[inline]
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| match std::env::var("DEDUPIPE_SIMD").as_deref() {
        Ok("off") => Level::fallback(),
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => Level::new().as_avx2().map_or(Level::new(), Level::Avx2),
        _ => Level::new(),
    });
    *LEVEL
}

/// Evaluates an expression with `$simd` bound to the chosen instruction set.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::algo::simd::level(), $simd => $body)
    };
}
pub(crate) use vectorized;

/// The 64 bytes from `at` on, filled up with `padding` past the end.
#[inline(always)]
pub fn load<S: Simd>(simd: S, bytes: &[u8], at: usize, padding: u8) -> u8x64<S> {
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(block) => u8x64::load_array_ref(simd, block),
        None => {
            let mut block = [padding; 64];
            block[..rest.len()].copy_from_slice(rest);
            u8x64::load_array_ref(simd, &block)
        }
    }
}

/// One bit for each byte that equals `byte`.
#[inline(always)]
pub fn equal<S: Simd>(block: u8x64<S>, byte: u8) -> u64 {
    block.simd_eq(byte).to_bitmask()
}

/// One bit for each byte in `low..=high`.
#[inline(always)]
pub fn between<S: Simd>(block: u8x64<S>, low: u8, high: u8) -> u64 {
    (block - low).simd_le(high - low).to_bitmask()
}

/// One bit for each ASCII letter.
#[inline(always)]
pub fn letters<S: Simd>(block: u8x64<S>) -> u64 {
    between(block | 0x20, b'a', b'z')
}

/// The positions of a mask's set bits, lowest first.
#[inline(always)]
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(position)
    })
}

/// Replaces `found` with the position of every line feed in `bytes`, which is under 4 GiB.
pub fn line_feeds(bytes: &[u8], found: &mut Vec<u32>) {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, bytes: &[u8], found: &mut Vec<u32>) {
        const WINDOW: usize = 4096;
        let mut positions = [0u32; WINDOW + 2];
        for window in (0..bytes.len()).step_by(WINDOW) {
            let mut count = 0;
            for at in (window..bytes.len().min(window + WINDOW)).step_by(64) {
                let mut mask = equal(load(simd, bytes, at, 0), b'\n');
                let total = count + mask.count_ones() as usize;
                // Two slots are written whether or not there are two line feeds: lines of text
                // are about one block long, and a branch on their number would always miss.
                loop {
                    for slot in &mut positions[count..count + 2] {
                        *slot = at as u32 + mask.trailing_zeros();
                        mask &= mask.wrapping_sub(1);
                    }
                    if mask == 0 {
                        break;
                    }
                    count += 2;
                }
                count = total;
            }
            found.extend_from_slice(&positions[..count]);
        }
    }
    found.clear();
    vectorized!(simd => kernel(simd, bytes, found));
}

/// Asks for `value`'s cache line ahead of its use. It never changes a result.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch neither reads nor writes program state.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM is in every AArch64 CPU, and neither reads nor writes program state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
    let _ = value;
}

#[cfg(test)]
mod tests {
    #[test]
    fn line_feeds_are_found_at_any_density() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = Vec::new();
        for density in [1, 2, 7, 64, 250] {
            let bytes: Vec<u8> = (0..random.usize(8000..9000)).map(|_| random.u8(..density) ^ b'\n').collect();
            super::line_feeds(&bytes, &mut found);
            assert!(found.iter().map(|&at| at as usize).eq(memchr::memchr_iter(b'\n', &bytes)));
        }
    }
}
