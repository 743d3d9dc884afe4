//! Files as people save them: each gives the clean file's result, or a message that names the cause.

use crate::common::{CODECS, PRINTERS, pipe, prepared, readers, with_docs};
use crate::util::{Scratch, corpus, jsonl, records};

fn clean() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("clean", jsonl(corpus(1, 30).iter().map(|text| format!("É😀/ {text}"))));
    scratch
}

#[test]
fn other_spellings_of_a_file_give_the_clean_result() {
    let scratch = clean();
    let mut forms: Vec<String> = [
        r"printf '\xef\xbb\xbf'; cat clean",
        r"sed 's/$/\r/' clean",
        r"sed '1~2s/$/\r/' clean",
        r"printf '\n \r\n'; sed G clean",
        r"head -c -1 clean",
        r"sed 's/^/ /; s/:/ :\t/g; s/$/ /' clean",
        r#"sed '1~2s|É😀/|\\u00C9\\ud83d\\ude00\\/|; 1~3s/"text"/"t\\u0065xt"/' clean"#,
        r"(printf '\xef\xbb\xbf'; cat clean) | gzip",
        r"printf 'P*M\x18\x01\0\0\0x'; zstd -c clean",
    ]
    .map(String::from)
    .into();
    for (codec, _) in CODECS {
        forms.push(format!("head -c 999 clean | {codec}; {codec} < /dev/null; tail -c +1000 clean | {codec}"));
        forms.push(format!(
            "head -n 9 clean | {codec}; head -c 512 /dev/zero; tail -n +10 clean | {codec}; head -c 4096 /dev/zero"
        ));
    }
    let all = format!("export LC_ALL=C; {}", readers("data").join("\n"));
    let expected = records(&scratch.ok(&format!("mkdir data; cp clean data/A.JSONL; {all}")));
    assert!((100..180).contains(&expected.len()));
    for form in forms {
        assert!(records(&scratch.ok(&format!("({form}) > data/A.JSONL; {all}"))) == expected, "{form}");
    }
}

#[test]
fn other_formats_are_named_whatever_on_error_says() {
    let scratch = clean();
    for (form, cause) in [
        (r"tr '\n' '\r' < clean", "lone CR"),
        (r"sed 's/^{/{\n  /; s/}$/\n}/' clean", "pretty-printed"),
        (r"echo [; sed '$!s/$/,/' clean; echo ]", "JSON array"),
        (r#"printf '[%s]' "$(paste -sd, clean)""#, "JSON array"),
        ("iconv -f UTF-8 -t UTF-16 clean", "UTF-16"),
        ("iconv -f UTF-8 -t UTF-16BE clean", "UTF-16"),
        (r"printf 'PAR1\x15\x04\0PAR1'", "Parquet"),
        (r"printf 'WARC/1.0\r\nWARC-Type: warcinfo\r\n' | gzip", "WARC"),
    ] {
        scratch.ok(&format!("({form}) > in"));
        for reader in readers("in --on-error keep") {
            scratch.fails(&reader, 1, cause);
        }
    }
    for (command, status) in [
        ("line-dedupe", 0),
        ("shard-fifo s 2", 0),
        ("line-dedupe --commoncrawl", 1),
        ("lsh-edges", 1),
        ("uf-cluster", 1),
    ] {
        scratch.fails(&format!("iconv -f UTF-8 -t UTF-16 clean | {command}"), 1, "UTF-16");
        scratch.fails(&format!(r"printf 'a\tb\rc\td\r' | {command}"), status, "lone CR");
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    let scratch = prepared(30);
    for (codec, _) in CODECS {
        for (damage, (command, input)) in
            ["head -c -1", "head -c 100", "sed '$s/$/junk/'", "LC_ALL=C sed '2~1s/^./?/; s/a/b/'"]
                .into_iter()
                .flat_map(|damage| [0, 4, 6].map(|printer| (damage, PRINTERS[printer])))
        {
            let script = format!("{codec} < {input} > whole; {damage} whole | {command} --output out/x");
            scratch.fails(&script, 1, "standard input");
        }
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn empty_files_give_empty_results() {
    let scratch = Scratch::new();
    scratch.write("data/a.jsonl", "").write("data/b.jsonl", "\n\r\n").write("data/c.jsonl", "\u{feff}");
    for (codec, extension) in CODECS {
        scratch.ok(&format!("{codec} < /dev/null > data/d.jsonl.{extension}"));
    }
    assert_eq!(scratch.ok(&readers("data").join("\n")), "");
    assert_eq!(scratch.ok("bloom-filter data -o out; line-dedupe --text-key text out; gzip -t out/*.gz"), "");
    assert_eq!(scratch.files("out"), scratch.files("data"));
}

#[test]
fn unusual_records_are_copied_byte_for_byte() {
    let unusual: [&[u8]; 5] = [
        br#"{"z":123456789012345678901234567890,"text":"a\ud800","a":1.10}"#,
        br#"{"text":"b\udc00","n":[NaN,Infinity,-Infinity]}"#,
        b"{\"text\":\"caf\xe9\"}\r",
        b"{\"text\":\"caf\xe8\"}",
        br#"  {"text":"b\udc00", "text" : "the last counts"} "#,
    ];
    let scratch = with_docs(unusual.map(|record| [record, b"\n"].concat()).concat());
    for reader in readers("docs.jsonl") {
        scratch.ok(&format!(r#"({reader}) | LC_ALL=C sed 's/,"hash":"[0-9]*"//' | cmp - docs.jsonl"#));
    }
}

#[test]
fn bad_records_follow_on_error() {
    let good = "{\"text\":\"good\"}\n";
    for bad in [
        r#"{"text":"cut"#,
        r#"{"body":"x"}"#,
        r#"{"text":null}"#,
        "7",
        r#"{"text":"a"}{"text":"b"}"#,
        r#"{"text":"\x"}"#,
    ] {
        let scratch = with_docs(format!("{good}{bad}\n{bad}\n"));
        for (policy, status, lines) in [("fail", 1, 0), ("keep", 0, 3), ("drop", 0, 1)] {
            for reader in readers(&format!("docs.jsonl --on-error {policy}")) {
                let ran = scratch.fails(&reader, status, "docs.jsonl:2: ");
                assert_eq!(ran.stdout.lines().count(), lines, "{reader} on {bad}");
            }
        }
    }
    let scratch = with_docs(format!("{good}x\n"));
    assert_eq!(scratch.ok(&pipe("minhash-sig --on-error drop", "docs.jsonl")), good);
    scratch.fails("minhash-sig --text-key body docs.jsonl", 1, "try --text-key text");
    scratch.fails("line-dedupe --text-key body --on-error drop docs.jsonl", 1, "refusing to drop every record");
}

#[test]
fn bad_previous_records_do_not_count_against_the_input() {
    let scratch = with_docs(jsonl(["a", "b"]));
    scratch.write("bad.jsonl", "x\ny\n").write("worse.jsonl", "x\ny\n");
    for command in ["line-dedupe --text-key text", "bloom-filter"] {
        let command = format!("{command} --on-error drop --previous bad.jsonl");
        assert_eq!(
            scratch.fails(&format!("{command} docs.jsonl"), 0, "bad.jsonl:1").stdout,
            scratch.read("docs.jsonl")
        );
        scratch.fails(&format!("{command} worse.jsonl"), 1, "refusing to drop every record as bad; the first is worse");
    }
}

#[test]
fn a_byte_order_mark_is_no_line() {
    let scratch = Scratch::new();
    scratch.write("empty", "\u{feff}").write("blank", "\u{feff}\n").write("full", "\u{feff}a\na\n");
    assert_eq!(scratch.ok("line-dedupe empty full; line-dedupe blank"), "a\n\n");
}

#[test]
fn containers_are_named_rather_than_read_as_bad_records() {
    let scratch = clean();
    for (form, cause) in [
        (r"printf 'name%253sustar%250s' | tr ' ' '\0'; cat clean", "tar archive"),
        (r"printf 'PK\x03\x04\n'; cat clean", "zip archive"),
        (r"printf '\x04\x22\x4d\x18\n'; cat clean", "lz4"),
        ("gzip < clean | gzip", "compressed twice"),
    ] {
        scratch.fails(&format!("({form}) > in; bloom-filter --on-error drop in"), 1, cause);
    }
}
