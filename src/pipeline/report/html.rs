//! The page's parts: escaped text, tables, charts and two texts side by side.

use std::fmt::Write;

use bstr::ByteSlice;
use indicatif::HumanCount;

use super::diff::{self, Folded, Piece};
use super::texts::Text;

/// The only way that anything from the input reaches the page. It is safe in an element and in a
/// quoted attribute. Control characters, which a browser would drop, are spelled out.
pub fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' => out += "&quot;",
            '\'' => out += "&#39;",
            '\n' | '\t' => out.push(c),
            '\0'..' ' => out.extend((c as u8).escape_ascii().map(char::from)),
            _ => out.push(c),
        }
    }
    out
}

/// Stray bytes become `\xNN`, so that two different ones still differ.
fn readable(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut text = String::new();
        for chunk in error.as_bytes().utf8_chunks() {
            let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
        }
        text
    })
}

/// A file name or an id, without its middle if it is very long.
pub fn name(name: &str) -> String {
    let Folded { head, hidden, tail } = Folded::new(name, 80);
    format!("<bdi class=name>{}{}{}</bdi>", escape(head), if hidden > 0 { "…" } else { "" }, escape(tail))
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub fn bar(part: u64, whole: u64) -> String {
    let fill = if part == 0 { String::new() } else { format!("<i style=\"width:{}\"></i>", percent(part, whole)) };
    format!("<span class=bar>{fill}</span>")
}

/// Cells are HTML already. A heading that is empty is that of a bar.
pub fn table<const N: usize>(class: &str, headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut out = format!("<table class=\"{class}\"><tr><th>{}</tr>\n", headings.join("<th>"));
    rows.into_iter().for_each(|row| out += &format!("<tr><td>{}</tr>\n", row.join("<td>")));
    out + "</table>\n"
}

pub struct Column {
    pub count: u64,
    /// What the pointer shows.
    pub title: String,
    /// What is written below it, if anything.
    pub tick: String,
}

pub fn columns(description: &str, columns: &[Column]) -> String {
    let most = columns.iter().map(|column| column.count).max().unwrap_or(0);
    let mut out = format!("<div class=chart role=img aria-label=\"{description}\"><em>{}</em>", HumanCount(most));
    for Column { count, title, tick } in columns {
        let fill =
            if *count == 0 { String::new() } else { format!("<i style=\"height:{}\"></i>", percent(*count, most)) };
        out += &format!("<span title=\"{title}: {}\">{fill}<b>{tick}</b></span>", HumanCount(*count));
    }
    out + "</div>\n"
}

/// The start of a text on one line.
pub fn excerpt(text: Text, most: usize) -> String {
    match text {
        Ok(bytes) => {
            let line = readable(bytes).split_whitespace().collect::<Vec<_>>().join(" ");
            let start: String = line.chars().take(most).collect();
            format!("<div class=excerpt dir=auto>{}{}</div>", escape(&start), if start == line { "" } else { "…" })
        }
        Err(why) => format!("<div class=gap>{why}</div>"),
    }
}

fn fold(folded: &Folded, show: impl Fn(&str) -> String) -> String {
    let Folded { head, hidden, tail } = *folded;
    let gap = format!("<small> … {} characters … </small>", HumanCount(hidden as u64));
    if hidden == 0 { show(head) } else { show(head) + &gap + &show(tail) }
}

fn row([kept, removed]: [String; 2]) -> String {
    format!("<div class=text dir=auto>{kept}</div><div class=text dir=auto>{removed}</div>\n")
}

/// The cells of a grid of two columns. A row ends at each fold, which keeps the sides level.
pub fn side_by_side(texts: [Text; 2]) -> String {
    // Marking the end of every line would use up the room before a word that differs is reached.
    let crlf = texts.each_ref().map(|text| text.as_ref().is_ok_and(|text| text.contains_str("\r\n")));
    let unify = |text: Vec<u8>| if crlf.contains(&true) { text.replace("\r\n", "\n") } else { text };
    let texts = texts.map(|text| text.map(unify).map(readable));
    let [Ok(kept), Ok(removed)] = &texts else {
        return row(texts.map(|text| match text {
            Ok(text) => fold(&Folded::new(&text, 200), escape),
            Err(why) => format!("<span class=gap>{why}</span>"),
        }));
    };
    let (mut out, mut cells) = (String::new(), [String::new(), String::new()]);
    if crlf[0] != crlf[1] {
        let side = if crlf[0] { "kept" } else { "removed" };
        out += &format!("<div class=fold>Only the {side} text has CRLF line ends, which are not marked</div>\n");
    }
    for piece in diff::compare([kept, removed]) {
        match piece {
            Piece::Same(Folded { head, hidden, tail }) => {
                cells.iter_mut().for_each(|cell| *cell += &escape(head));
                if hidden > 0 {
                    out += &row(std::mem::replace(&mut cells, [escape(tail), escape(tail)]));
                    out += &format!("<div class=fold>{} equal characters</div>\n", HumanCount(hidden as u64));
                }
            }
            Piece::Changed(sides) => {
                for ((cell, side), tag) in cells.iter_mut().zip(sides).zip(["del", "ins"]) {
                    // A difference in line ends alone would be a mark around nothing.
                    let end = if side.head.trim().is_empty() { "↵\n" } else { "\n" };
                    if !side.head.is_empty() {
                        *cell += &format!("<{tag}>{}</{tag}>", fold(&side, |text| escape(text).replace('\n', end)));
                    }
                }
            }
            Piece::Rest(rest) => {
                let [kept, removed] = rest.map(|count| HumanCount(count as u64));
                return format!(
                    "{out}{}<div class=\"fold rest\">Not compared: \
                     the last {kept} and {removed} characters</div>\n",
                    row(cells)
                );
            }
        }
    }
    out + &row(cells)
}
