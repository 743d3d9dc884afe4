//! Small hash functions. Saved files and streams depend on every constant here.

/// The two halves of a 128-bit product, folded together.
#[inline(always)]
pub fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// Maps a hash evenly onto `0..count`, by its top bits.
#[inline(always)]
pub fn scale(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

/// One step of SplitMix64: a bijection in which every output bit depends on every input bit.
#[inline(always)]
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// Bytes that [`token`] may read past a token's start.
pub const TOKEN_PADDING: usize = 16;

/// Hashes `padded[start..end]`. At least [`TOKEN_PADDING`] bytes must follow `start`.
#[inline(always)]
pub fn token(padded: &[u8], start: usize, end: usize) -> u64 {
    static KEEP: [u128; 17] = {
        let mut masks = [0; 17];
        let mut length = 1;
        while length <= 16 {
            masks[length] = u128::MAX >> (128 - 8 * length);
            length += 1;
        }
        masks
    };
    match (KEEP.get(end - start), padded[start..].first_chunk()) {
        (Some(keep), Some(bytes)) => {
            // Neither constant is UTF-8, so no text makes a factor zero.
            let bytes = u128::from_le_bytes(*bytes) & keep;
            fold(bytes as u64 ^ 0xa076_1dff_78bd_642f, (bytes >> 64) as u64 ^ 0xe703_7ed1_a0ff_28db)
        }
        _ => xxhash_rust::xxh3::xxh3_64(&padded[start..end]),
    }
}

/// MurmurHash64A under preprocess's sharding seed, so that its shards and ours agree.
pub fn shard_hash(key: &[u8]) -> u64 {
    const SEED: u64 = 47_849_374_332_489;
    const M: u64 = 0xc6a4_a793_5bd1_e995;
    let mut hash = SEED ^ (key.len() as u64).wrapping_mul(M);
    let (words, tail) = key.as_chunks::<8>();
    for word in words {
        let word = u64::from_le_bytes(*word).wrapping_mul(M);
        hash = (hash ^ (word ^ (word >> 47)).wrapping_mul(M)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        let word = match key.last_chunk::<8>() {
            Some(last) => u64::from_le_bytes(*last) >> (64 - 8 * tail.len()),
            None => tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        hash = (hash ^ word).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 47)).wrapping_mul(M);
    hash ^ (hash >> 47)
}

#[cfg(test)]
mod tests {
    #[test]
    fn shard_hash_has_the_published_values() {
        for (line, hash) in [
            ("", 0x1bc1_2a27_b284_beff_u64),
            ("a", 0x7745_9d74_6512_5607),
            ("12345678", 0xa73b_ced2_4495_3bb2),
            ("hello world", 0x1f29_4893_3ed3_44a1),
            ("The quick brown fox jumps over the lazy dog", 0x6f77_f2c9_417f_2543),
        ] {
            assert_eq!(super::shard_hash(line.as_bytes()), hash, "{line}");
        }
    }
}
