//! Keeps other people's text inert and bounded, wherever it is shown or stored.

use std::{borrow::Cow, fmt::Write};

use serde::Serialize;
use sha2::{Digest, Sha256};

/// A pattern that is compiled on first use, so that start-up pays for none.
macro_rules! pattern {
    ($source:expr) => {{
        static COMPILED: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($source).expect("a valid pattern"));
        &*COMPILED
    }};
}
pub(crate) use pattern;

/// Characters that move the cursor, break a line or reorder what is on it.
fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(|c| acts(c) && !keep(c)) {
        return text.into();
    }
    let mut out = String::new();
    for c in text.chars() {
        if acts(c) && !keep(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
    }
    out.into()
}

/// Safe for a terminal: line breaks and tabs stay, other control characters are spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| c == '\n' || c == '\t')
}

/// Safe for a terminal, and exactly one line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if text.contains(['\n', '\r', '\t']) {
        let joined = text.replace("\r\n", " ").replace(['\n', '\r', '\t'], " ");
        return escape(&joined, |_| false).into_owned().into();
    }
    escape(text, |_| false)
}

/// One line of JSON with no raw control character. `also` picks more to escape, by a character and the text after it.
pub fn json_escaping(value: &impl Serialize, also: impl Fn(char, &str) -> bool) -> String {
    let json =
        serde_json::to_string(value).expect("reports hold only strings, numbers and collections");
    let mut out = String::with_capacity(json.len());
    let mut copied = 0;
    for (at, c) in json.char_indices() {
        let end = at + c.len_utf8();
        if (c > '~' && acts(c)) || also(c, &json[end..]) {
            out.push_str(&json[copied..at]);
            let _ = write!(out, "\\u{:04x}", c as u32);
            copied = end;
        }
    }
    out + &json[copied..]
}

pub fn json(value: &impl Serialize) -> String {
    json_escaping(value, |_, _| false)
}

/// At most `max` bytes from the start of `text`, with an ellipsis where it was cut.
pub fn head(text: &str, max: usize) -> String {
    if text.len() <= max {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max)])
    }
}

/// At most `max` bytes from the end of `text`, with an ellipsis where it was cut.
pub fn tail(text: &str, max: usize) -> String {
    if text.len() <= max {
        text.to_owned()
    } else {
        format!("…{}", &text[text.ceil_char_boundary(text.len() - max)..])
    }
}

/// Saved text without its byte order mark and with Unix line ends.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Pasted text without the spaces, quotes and invisible characters that come along.
pub fn pasted(text: &str) -> String {
    let visible = text
        .replace(['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}'], "")
        .replace('\u{2212}', "-");
    let spaced = visible.split_whitespace().collect::<Vec<_>>().join(" ");
    spaced
        .trim_matches(['"', '\'', '“', '”', '‘', '’', '`', ' '])
        .to_owned()
}

/// `words` as a shell would need them typed.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: S| {
        quoter
            .quote(word.as_ref())
            .expect("only a NUL can't be quoted")
            .into_owned()
    };
    joined(words.into_iter().map(quote), " ")
}

/// The words of a line that was typed outside a shell: split as a shell would, with curled quotes too, and no comments.
pub fn typed_words(line: &str) -> Option<Vec<String>> {
    let plain = if line.contains('"') {
        line.into()
    } else {
        line.replace(['“', '”'], "\"")
    };
    let words = shlex::split(&plain.replace('#', "\0"))?;
    Some(
        words
            .into_iter()
            .map(|word| word.replace('\0', "#"))
            .collect(),
    )
}

/// A stable 128-bit digest, fit for a file name.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn joined(items: impl IntoIterator<Item = impl std::fmt::Display>, between: &str) -> String {
    let texts: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(between)
}

/// "1 call", "2 calls".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}b\r"), "a\\u{1b}[2J\n\\u{9b}b\\r");
        assert_eq!(
            one_line("go\r\nAction: x\u{2028}y"),
            "go Action: x\\u{2028}y"
        );
    }

    #[test]
    fn json_holds_no_raw_control_character_and_keeps_its_value() {
        let text = "é\u{7f}\u{9b}\u{202e}\x1b";
        assert!(!json(&text).chars().any(acts));
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("ééé", 3), "é…");
        assert_eq!(tail("ééé", 3), "…é");
    }
}
