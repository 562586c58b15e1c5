//! `--match`: finds the first line that matches, in text that comes in pieces and may never end.

use std::{borrow::Cow, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::cached::Cached;
use crate::{
    error::{Error, Result, refuse_if},
    text,
};

/// How much is kept of a line whose end has not come. A match that is longer may be missed.
pub const KEPT_LINE: usize = 64 * 1024;
const MAX_PATTERN: usize = 4096;
const SHOWN_BYTES: usize = 2000;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pattern {
    text: String,
    #[serde(skip)]
    regex: Cached<Regex>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        refuse_if(text.is_empty(), "the pattern is empty")?;
        refuse_if(text.len() > MAX_PATTERN, "the pattern is longer than 4 KiB")?;
        refuse_if(
            text.contains('\n') || text.replace(r"\\", "").contains(r"\n"),
            "a pattern matches within one line",
        )?;
        let pattern = Self {
            text: text.into(),
            regex: Cached::default(),
        };
        pattern.regex()?;
        Ok(pattern)
    }

    fn regex(&self) -> Result<&Regex> {
        self.regex.get_or_make(|| {
            RegexBuilder::new(&self.text)
                .multi_line(true)
                .crlf(true)
                .build()
                .map_err(|cause| {
                    let cause = cause.to_string();
                    let why = cause
                        .lines()
                        .last()
                        .unwrap_or("")
                        .trim_start_matches("error: ");
                    Error::usage(format!(
                        "{:?} is no regular expression: {why}",
                        text::head(&self.text, 80)
                    ))
                })
        })
    }

    pub fn text_mut(&mut self) -> &mut String {
        &mut self.text
    }
}

/// To follow the name of what is searched.
pub fn in_words(pattern: Option<&Pattern>) -> String {
    pattern.map_or(String::new(), |pattern| {
        format!(" matching /{}/", pattern.text)
    })
}

fn without_colours(text: &[u8]) -> Cow<'_, [u8]> {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]").expect("a valid pattern"));
    if text.contains(&0x1b) {
        CODE.replace_all(text, &b""[..])
    } else {
        text.into()
    }
}

pub struct Scanner {
    regex: Regex,
    /// The last line so far.
    unfinished: Vec<u8>,
    /// 1 if that line has lost its start, so that `^` must not match at its first byte.
    skip: usize,
    found: Option<String>,
}

impl Scanner {
    pub fn new(pattern: &Pattern) -> Result<Self> {
        Ok(Self {
            regex: pattern.regex()?.clone(),
            unfinished: Vec::new(),
            skip: 0,
            found: None,
        })
    }

    /// For text that begins in the middle of a line.
    pub fn begin_mid_line(&mut self) {
        self.skip = 1;
    }

    pub fn is_mid_line(&self) -> bool {
        self.skip == 1
    }

    /// How many of the last bytes must be fed again to a scanner that is to go on from here.
    pub fn unfinished_bytes(&self) -> usize {
        self.unfinished.len()
    }

    pub fn has_found(&self) -> bool {
        self.found.is_some()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if self.has_found() {
            return;
        }
        self.unfinished.extend_from_slice(bytes);
        if let Some(end) = self.unfinished.iter().rposition(|&byte| byte == b'\n') {
            self.found = self.first_match(&self.unfinished[..end]);
            self.unfinished.drain(..=end);
            self.skip = 0;
        }
        if self.unfinished.len() > 2 * KEPT_LINE {
            self.found = self.found_so_far();
            self.unfinished.drain(..self.unfinished.len() - KEPT_LINE);
            self.skip = 1;
        }
    }

    fn first_match(&self, lines: &[u8]) -> Option<String> {
        let lines = &*without_colours(lines.strip_prefix(BOM).unwrap_or(lines));
        let is_break = |byte: &u8| *byte == b'\n';
        let mut from = self.skip;
        while from <= lines.len() {
            // One search of all the lines is quickest, but what it finds may span two.
            let at = self.regex.find_at(lines, from)?.start();
            let start = lines[..at]
                .iter()
                .rposition(is_break)
                .map_or(0, |before| before + 1);
            let end = lines[at..]
                .iter()
                .position(is_break)
                .map_or(lines.len(), |after| at + after);
            if self.regex.is_match_at(&lines[..end], at) {
                let shown = start.max(at.saturating_sub(SHOWN_BYTES))..end.min(at + SHOWN_BYTES);
                return Some(String::from_utf8_lossy(&lines[shown]).trim_end().into());
            }
            from = end + 1;
        }
        None
    }

    /// The match, if more text can't undo it, as it would undo `done$` in a line that goes on.
    pub fn found_so_far(&self) -> Option<String> {
        let if_it_goes_on = || self.first_match(&[&self.unfinished[..], b"x"].concat());
        self.found
            .clone()
            .or_else(|| self.finish().filter(|_| if_it_goes_on().is_some()))
    }

    /// The match, if the text ends here.
    pub fn finish(&self) -> Option<String> {
        if self.has_found() || self.unfinished.is_empty() {
            self.found.clone()
        } else {
            self.first_match(&self.unfinished)
        }
    }
}
