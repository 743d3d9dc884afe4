//! The manual, the README and the completions say what the code does, and the layers hold.

mod util;

use std::fs;

use dedupipe::cli::describe;
use dedupipe::pipeline::{self, manual::PAGES};
use util::{PROJECT, Scratch, records, texts};

fn read(path: &str) -> String {
    fs::read_to_string(format!("{PROJECT}/{path}")).unwrap()
}

#[test]
fn each_options_section_is_its_flag_table() {
    for command in
        pipeline::commands().into_iter().filter(|command| command.groups.iter().any(|(_, flags)| !flags.is_empty()))
    {
        if command.name == "dedupipe manual" {
            continue;
        }
        let path = format!("man/{}.1", command.name.replace(' ', "-"));
        let page = read(&path);
        let (before, rest) = page.split_once("rewrites this section.\n").unwrap();
        let fresh = format!(
            "{before}rewrites this section.\n{}{}",
            describe::roff(command),
            &rest[rest.find(".SH ").unwrap()..]
        );
        if std::env::var_os("UPDATE_MANUAL").is_some() {
            fs::write(format!("{PROJECT}/{path}"), &fresh).unwrap();
        } else {
            assert!(page == fresh, "{path} is stale; run UPDATE_MANUAL=1 cargo test --test manual");
        }
    }
}

#[test]
fn every_page_is_installed_shown_and_listed_in_the_readme() {
    let scratch = Scratch::new();
    scratch.ok(r#"dedupipe manual --install m; mkdir all; cp m/man[17]/* all; diff -r all "$PROJECT"/man"#);
    assert!(scratch.ok("dedupipe manual cookbook").contains("FROM DUPLODOCUS"));
    let readme = read("README.md");
    PAGES.iter().for_each(|(name, _)| assert!(readme.contains(&format!("man/{name}")), "{name}"));
}

#[test]
fn bash_completes_commands_flags_and_choices() {
    let complete = |line: &str| {
        Scratch::new().ok(&format!(
            r#"source <(dedupipe completions bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _dedupipe "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        ))
    };
    assert_eq!(complete("dedupipe fu"), "fuzzy\n");
    assert_eq!(complete("dedupipe fuzzy data --thr"), "--threshold --threads\n");
    assert_eq!(complete("minhash-sig --tokenizer c"), "chars cl100k\n");
    assert_eq!(complete("dedupipe bloom --preset d"), "dclm decontaminate\n");
}

#[test]
fn imports_only_point_up() {
    let layers = ["error", "algo", "io", "cli", "format", "job", "tools", "pipeline"];
    let scratch = Scratch::new();
    let files = scratch.ok(r#"cd "$PROJECT"/src; find */ -name '*.rs' ! -path 'bin/*'"#);
    assert!(files.lines().count() > 40);
    for file in files.lines() {
        let (source, own) =
            (read(&format!("src/{file}")), layers.iter().position(|layer| file.starts_with(layer)).unwrap());
        let grouped =
            source.split("crate::{").skip(1).map(|rest| rest.split('}').next().unwrap()).collect::<Vec<_>>().join(",");
        for later in &layers[own + 1..] {
            assert!(!source.contains(&format!("crate::{later}")) && !grouped.contains(later), "{file} imports {later}");
        }
        let up = if file.matches('/').count() == 1 || file.ends_with("/mod.rs") { "super::" } else { "super::super::" };
        let sibling = source.contains("crate::tools") || source.contains(&format!("use {up}"));
        assert!(layers[own] != "tools" || !sibling, "{file} imports another filter");
        let code = source.split("#[cfg(test)]\nmod ").next().unwrap();
        let plumbing = ["std::fs", "serde_json", "lexopt"].iter().any(|name| code.contains(name));
        assert!(layers[own] != "algo" || !plumbing, "{file} knows of files, flags or JSON");
    }
}

/// Runs the commands of one section of the cookbook, on small files of each kind.
fn cook(section: &str) -> Scratch {
    let scratch = Scratch::new();
    let long = util::corpus(40, 1).remove(0);
    let record = |url: &str, date: &str, text: &str| {
        format!("{}\n", serde_json::json!({ "url": url, "date": date, "text": text }))
    };
    let data = [
        record("a", "2026-01-01", &long),
        record("a", "2026-03-01", &format!("{long} more")),
        record("", "2026-02-01", &long),
        record(
            "",
            "2026-01-01",
            "Home\nHome\nSo a farmer has 17 sheep and all but nine run away, how many are left? Nine.",
        ),
    ];
    let page = |kind: &str, url: &str, body: &str| {
        format!(
            "WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nContent-Length: {}\r\n\r\n{body}\r\n\r\n",
            body.len()
        )
    };
    let body = "één\n\nWARC-Type: \"quoted\"\n";
    scratch
        .write("data/a.jsonl", data.concat())
        .write("corpus.tsv", "cat\tKatze\t0.5\ndog\tHund\t0.7\ncat\tKater\t0.9\ndog\tHund\t0.7\n")
        .write("questions.jsonl", r#"{"question":"a farmer has 17 sheep and all but nine run away, how many are left?"}"#)
        .write("wet/a.wet", [page("warcinfo", "", "x: y\r\n"), page("conversion", "u1", body), page("conversion", "u2", body), page("conversion", "u3", "end")].concat())
        .ok("gzip wet/a.wet; echo old | xz > old.xz; printf 'df6fa1abb58549287111ba8d776733e9\\nold\\n new\\nnew\\n' | xz > en.raw.xz");
    if section.starts_with("PARQUET") {
        scratch.ok("duckdb -c \"COPY (FROM 'data/a.jsonl') TO 'in.parquet'\"");
    }
    let page = read("man/dedupipe-cookbook.7");
    let text = page.split(".SH ").find(|text| text.starts_with(section)).unwrap();
    scratch.ok(&util::examples(text).join("\n"));
    scratch
}

#[test]
fn the_cookbook_works() {
    let dates = |jsonl: String| {
        records(&jsonl).iter().map(|record| record["date"].as_str().unwrap()[5..7].to_owned()).collect::<Vec<_>>()
    };
    let scratch = cook("FROM DUPLODOCUS");
    assert_eq!(
        ["unique", "deduped", "classic"].map(|out| dates(scratch.read(format!("{out}/a.jsonl"))).len()),
        [3, 2, 2]
    );
    assert_eq!(dates(cook("FROM BFF").read("bff/a.jsonl")), ["01", "01"]);
    let lines =
        cook("FROM PREPROCESS").ok("wc -l < lines.txt; cat new.txt; cat shards/* | wc -l; xz -dc store/en.deduped.xz");
    assert_eq!(lines, "3\nnew\n3\nold\nnew\n");
    assert_eq!(dates(cook("EXACT, THEN").read("newest/a.jsonl")), ["03", "01"]);
    assert_eq!(dates(cook("ONE DOCUMENT").read("by-url/a.jsonl")), ["03", "02", "01"]);
    assert!(texts(&cook("EXACT PARAGRAPHS").read("paragraphs/a.jsonl"))[2].starts_with("Home\nSo a"));
    assert_eq!(cook("A PARALLEL").read("best.tsv"), "cat\tKater\t0.9\ndog\tHund\t0.7\n");
    assert_eq!(dates(cook("DECONTAMINATION").read("clean/a.jsonl")), ["01", "03", "02"]);
    assert_eq!(texts(&cook("WET").ok("zstdcat pages.unique.jsonl.zst")), ["één\n\nWARC-Type: \"quoted\"", "end"]);
}

#[test]
fn the_cookbook_works_on_parquet() {
    if Scratch::new().run("type duckdb").status != 0 {
        return util::skip("duckdb is not on PATH");
    }
    let rows = cook("PARQUET").ok("duckdb -csv -noheader -c \"SELECT url, date, typeof(date) FROM 'out.parquet'\"");
    assert_eq!(rows.replace("\"\"", ""), "a,2026-01-01,DATE\n,2026-01-01,DATE\n");
}

#[test]
fn cargo_install_from_git_finds_only_one_package() {
    let visible = r#"cd "$PROJECT"; find * -name '.*' -prune -o -name target -prune -o -name Cargo.toml -print"#;
    assert_eq!(Scratch::new().ok(visible), "Cargo.toml\n");
}
