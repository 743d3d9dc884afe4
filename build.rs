//! Turns tiktoken's vocabularies into tables that the BPE tokenizers use straight from the binary.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use regex_syntax::hir::{Class, HirKind};
use tiktoken_rs::CoreBPE;

#[path = "src/algo"]
#[allow(dead_code, reason = "only the writer's half is used here")]
mod algo {
    pub mod hash;
    pub mod tokens {
        pub mod vocabulary;
    }
}

use algo::hash::TOKEN_PADDING;
use algo::tokens::vocabulary::{self as layout, NO_TOKEN, SLOTS};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    fs::write(out.join("cl100k.bin"), table(&tiktoken_rs::cl100k_base()?))?;
    fs::write(out.join("p50k.bin"), table(&tiktoken_rs::p50k_base()?))?;
    fs::write(out.join("letters.rs"), ranges(r"\p{L}")?)?;
    fs::write(out.join("numbers.rs"), ranges(r"\p{N}")?)?;
    Ok(())
}

/// The bytes that `Vocabulary::new` takes.
fn table(bpe: &CoreBPE) -> Vec<u8> {
    let special = bpe.special_tokens();
    let mut short = vec![NO_TOKEN; layout::SHORT_TOKENS];
    let mut slots = vec![0u64; SLOTS];
    let mut joints = vec![0u8; layout::JOINT_BITS / 8];
    let mut spellings = Vec::new();
    for (rank, token) in (0..NO_TOKEN).map_while(|rank| Some((rank, bpe.decode_bytes(&[rank]).ok()?))) {
        if str::from_utf8(&token).is_ok_and(|token| special.contains(token)) {
            continue;
        }
        for at in (1..token.len()).filter(|&at| token[at] >= layout::WIDE_LEAD) {
            let bit = layout::joint_bit(&token[at.saturating_sub(2)..at], &token[at..token.len().min(at + 2)]);
            joints[bit / 8] |= 1 << (bit % 8);
        }
        if let Some(index) = layout::short_index(&token) {
            short[index] = rank;
            continue;
        }
        let (mut index, label) = layout::locate(&[&token[..], &[0; TOKEN_PADDING]].concat(), 0, token.len());
        while slots[index] != 0 {
            index = (index + 1) % SLOTS;
        }
        slots[index] = layout::slot(label, spellings.len(), rank);
        spellings.extend(token);
    }
    let short = short.into_iter().flat_map(u32::to_le_bytes);
    short.chain(slots.into_iter().flat_map(u64::to_le_bytes)).chain(joints).chain(spellings).collect()
}

/// A class of tiktoken's patterns as an array expression. It comes from the regular expression
/// parser that tiktoken-rs uses, whose Unicode version is not that of our other tables.
fn ranges(pattern: &str) -> Result<String, Box<dyn Error>> {
    let HirKind::Class(Class::Unicode(class)) = regex_syntax::parse(pattern)?.into_kind() else {
        return Err(format!("{pattern} is not a class of characters").into());
    };
    Ok(format!("{:?}", class.iter().map(|range| (range.start(), range.end())).collect::<Vec<_>>()))
}
