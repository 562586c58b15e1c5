//! Tells a plain command from one that hides another, a substitution or a redirection.

use brush_parser::{
    ParserOptions, Token, TokenizerOptions,
    word::{
        WordPiece, WordPieceWithSource, {self},
    },
};

const MAX_BYTES: usize = 64 * 1024;
/// The parser's time and stack grow with brackets inside brackets.
const MAX_NESTING: usize = 6;
/// In first place, these make the shell read what follows as a command, or as its own syntax.
const KEYWORDS: [&str; 24] = [
    "!",
    "[[",
    "{",
    "}",
    "case",
    "coproc",
    "do",
    "done",
    "elif",
    "else",
    "esac",
    "eval",
    "fi",
    "for",
    "function",
    "if",
    "in",
    "nocorrect",
    "repeat",
    "select",
    "then",
    "time",
    "until",
    "while",
];

fn nesting(command: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    for sign in command.chars() {
        match sign {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn is_plain(pieces: &[WordPieceWithSource]) -> bool {
    pieces.iter().all(|piece| match &piece.piece {
        // Shells differ in what they make of a dollar that this parser passes over.
        WordPiece::Text(text) => !text.contains(['$', '`']),
        WordPiece::SingleQuotedText(_) | WordPiece::EscapeSequence(_) => true,
        WordPiece::DoubleQuotedSequence(inner) => is_plain(inner),
        WordPiece::TildePrefix(name) => name.is_empty(),
        _ => false,
    })
}

/// The words of `command` as they are written, if it is one simple command with nothing substituted, and no
/// redirection but `2>&1`.
fn written_words(command: &str) -> Option<Vec<String>> {
    let has_odd_signs =
        command.contains(|sign: char| sign.is_control() && !matches!(sign, '\n' | '\t'));
    if command.len() > MAX_BYTES || nesting(command) > MAX_NESTING || has_odd_signs {
        return None;
    }
    let options = TokenizerOptions {
        enable_extended_globbing: false,
        ..TokenizerOptions::default()
    };
    let tokens =
        brush_parser::uncached_tokenize_str(command.trim_matches([' ', '\t', '\n']), &options)
            .ok()?;
    let mut words = Vec::new();
    let mut rest = &tokens[..];
    loop {
        rest = match rest {
            [] => return Some(words),
            [
                Token::Word(from, here),
                Token::Operator(operator, next),
                Token::Word(to, _),
                rest @ ..,
            ] if from == "2"
                && operator == ">&"
                && to == "1"
                && here.end.index == next.start.index =>
            {
                rest
            }
            [Token::Word(text, _), rest @ ..]
                if is_plain(&word::parse(text, &ParserOptions::default()).ok()?) =>
            {
                words.push(text.clone());
                rest
            }
            _ => return None,
        };
    }
}

/// The text of a word that no shell would expand.
fn literal(word: &str) -> Option<String> {
    let is_quoted_whole = |quote: char| {
        word.len() > 1 && word.starts_with(quote) && word[1..].find(quote) == Some(word.len() - 2)
    };
    if word.contains(['*', '?', '[', '{', '~']) && !is_quoted_whole('\'') && !is_quoted_whole('"') {
        return None;
    }
    <[String; 1]>::try_from(shlex::split(word)?)
        .ok()
        .map(|[text]| text)
}

/// The words that a rule's commands must begin with, if `start` is fit for that.
pub fn prefix(start: &str) -> Option<Vec<String>> {
    let written = written_words(start)?;
    let program = written.first()?;
    if KEYWORDS.contains(&program.as_str()) || program.contains('=') {
        return None;
    }
    written.iter().map(|word| literal(word)).collect()
}

pub fn begins_with(command: &str, prefix: &[String]) -> bool {
    let Some(words) = written_words(command) else {
        return false;
    };
    words.len() >= prefix.len()
        && words
            .iter()
            .zip(prefix)
            .all(|(word, wanted)| literal(word).as_ref() == Some(wanted))
}
