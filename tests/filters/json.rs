//! The JSON scanner and splicer against serde_json.

use dedupipe::format::json::{Decoded, Key, find};
use dedupipe::format::splice::splice;
use fastrand::Rng;
use serde_json::{Value, json};

const KEYS: [&str; 6] = ["a", "b", "a.b", "a.b.a", "b.a", "é"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn space(random: &mut Rng) -> &'static str {
    pick(random, &["", "", "", " ", "\t\r "])
}

fn string(random: &mut Rng) -> String {
    let pieces = [
        "n",
        "t",
        " ",
        "é",
        "語",
        "}",
        r"\n",
        r"\t",
        r"\\",
        r#"\""#,
        r"\/",
        r"\b\f\r",
        r"\u0000",
        r"\u00E9",
        r"\u8a9e",
        r"\ud83d\ude00",
        "a run of plain text",
    ];
    let (most, kinds) = (1 << random.usize(..8), random.usize(1..=pieces.len()));
    format!(
        "\"{}\"",
        (0..random.usize(..most)).map(|_| pick(random, &pieces[pieces.len() - kinds..])).collect::<String>()
    )
}

fn list(random: &mut Rng, item: impl Fn(&mut Rng) -> String) -> String {
    let items: Vec<_> =
        (0..random.usize(..5)).map(|_| format!("{}{}{}", space(random), item(random), space(random))).collect();
    items.join(",") + space(random)
}

fn object(random: &mut Rng, depth: usize) -> String {
    let member = |random: &mut Rng| {
        let key =
            if random.u8(..5) == 0 { pick(random, &[r"\u0061", r"\u00e9", r#"\""#, ""]) } else { pick(random, &KEYS) };
        format!("\"{key}\"{}:{}{}", space(random), space(random), value(random, depth + 1))
    };
    format!("{{{}}}", list(random, member))
}

fn value(random: &mut Rng, depth: usize) -> String {
    match random.usize(..if depth < 4 { 5 } else { 2 }) {
        0 => string(random),
        1 => pick(random, &["0", "-0", "12", "-1.50", "1e5", "2E-3", "0.1e+2", "true", "false", "null", "null"]).into(),
        2 => format!("[{}]", list(random, |random| value(random, depth + 1))),
        _ => object(random, depth),
    }
}

fn path<'a>(record: &Value, key: &'a str) -> Vec<&'a str> {
    if record.get(key).is_some() { vec![key] } else { key.split('.').collect() }
}

#[test]
fn the_scanner_finds_what_serde_json_finds() {
    let (mut random, mut decoded) = (Rng::with_seed(1), Decoded::default());
    for _ in 0..20_000 {
        let (text, key) = (object(&mut random, 0), pick(&mut random, &KEYS));
        let record: Value = serde_json::from_str(&text).unwrap();
        let expected = path(&record, key).into_iter().try_fold(&record, |parent, part| parent.get(part));
        let found = find(text.as_bytes(), &Key(key.into()), &mut decoded).unwrap();
        assert_eq!(
            found.map(|place| serde_json::from_str::<Value>(&text[place]).unwrap()).as_ref(),
            expected,
            "{key} in {text}"
        );
        if let Some(Value::String(expected)) = expected {
            assert_eq!(decoded.bytes(), expected.as_bytes(), "{key} in {text}");
        }
    }
}

#[test]
fn the_scanner_refuses_what_serde_json_refuses() {
    let (mut random, mut refused) = (Rng::with_seed(2), 0);
    for _ in 0..40_000 {
        let mut bytes = object(&mut random, 2).replace(['\t', '\r'], " ").into_bytes();
        let (at, stray) = (random.usize(..bytes.len()), *random.choice(b"{}[]\",:\\0-.eu \xff").unwrap());
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => drop(bytes.remove(at)),
            2 => bytes.insert(at, stray),
            _ => bytes[at] = stray,
        }
        // Skipping a value, serde_json too lets stray bytes and lone surrogates through.
        let lossy = String::from_utf8_lossy(&bytes);
        let valid =
            lossy.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(&lossy).is_ok();
        assert_eq!(
            find(&bytes, &Key(pick(&mut random, &KEYS).into()), &mut Decoded::default()).is_ok(),
            valid,
            "{lossy}"
        );
        refused += usize::from(!valid);
    }
    assert!((10_000..38_000).contains(&refused));
}

#[test]
fn the_splicer_sets_one_value_and_moves_no_other_byte() {
    let mut random = Rng::with_seed(3);
    for _ in 0..20_000 {
        let (text, key) = (object(&mut random, 0) + space(&mut random), pick(&mut random, &KEYS));
        let mut record: Value = serde_json::from_str(&text).unwrap();
        let slot = path(&record, key)
            .into_iter()
            .try_fold(&mut record, |parent, part| (parent.is_object() || parent.is_null()).then(|| &mut parent[part]));
        let old = slot.map(|slot| std::mem::replace(slot, json!([777])));
        let mut out = Vec::new();
        assert_eq!(
            splice(text.as_bytes(), &Key(key.into()), b"[777]", &mut out).is_ok(),
            old.is_some(),
            "{key} in {text}"
        );
        let Some(old) = old else { continue };
        assert_eq!(serde_json::from_slice::<Value>(&out).unwrap(), record, "{key} in {text}");
        let before = text.bytes().zip(&out).take_while(|(a, b)| a == *b).count();
        let after = text.as_bytes()[before..].iter().rev().zip(out.iter().rev()).take_while(|(a, b)| a == b).count();
        let replaced = find(text.as_bytes(), &Key(key.into()), &mut Decoded::default()).unwrap();
        let most = if old.is_null() { "null".len() } else { replaced.unwrap().len() };
        assert!(text.len() - before - after <= most, "{key} in {text}");
    }
}
