//! Keeps secrets out of output.

use super::harmless::{
    MIN_MASKED_BYTES, is_harmless, is_paths, is_secret_name, is_syllable, is_words,
};
use crate::task::environment::Environment;

/// Puts a variable's name in the place of its value.
#[derive(Default)]
pub struct Mask {
    /// Each text to hide, the longest first, with what stands for it.
    hidden: Vec<(String, String)>,
}

/// What is worth hiding of one variable. A shell that traces its commands, or a program that names only the password of
/// an address, shows parts of a value.
fn telling_parts<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let is_secret = is_secret_name(name);
    let pieces = value.split(|c: char| c.is_whitespace() || "'\"\\:@;,=&?".contains(c));
    let is_telling = |piece: &&str| {
        piece.len() >= MIN_MASKED_BYTES && !is_paths(piece) && (is_secret || !is_words(piece))
    };
    let mut parts: Vec<_> = pieces.filter(is_telling).collect();
    let password = value
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
    parts.extend(
        password
            .map(|(_, password)| password)
            .filter(|password| password.len() >= 4),
    );
    let is_phrase = value.split_whitespace().all(is_words);
    if (is_secret && value.len() >= 4) || (value.len() >= 6 && !is_phrase) {
        parts.push(value.trim());
    }
    parts
}

/// Whether a secret that is a plain word, at the start of `rest`, is only a part of a longer one there.
fn is_inside_a_word(before: &str, secret: &str, rest: &str) -> bool {
    let is_letter = |c: char| c.is_alphabetic();
    secret.len() <= MIN_MASKED_BYTES
        && is_syllable(secret)
        && (before.ends_with(is_letter) || rest[secret.len()..].starts_with(is_letter))
}

impl Mask {
    /// Hides the secrets, also those that were stored on purpose.
    pub fn of(environment: &Environment) -> Self {
        Self::new(
            environment
                .all()
                .map(|(name, value)| (name, value.to_string_lossy().into_owned())),
        )
    }

    fn new<'a>(variables: impl IntoIterator<Item = (&'a String, String)>) -> Self {
        let mut hidden = Vec::new();
        for (name, value) in variables
            .into_iter()
            .filter(|(name, value)| !is_harmless(name, value))
        {
            let parts = telling_parts(name, &value)
                .into_iter()
                .filter(|part| !part.is_empty());
            hidden.extend(parts.map(|part| (part.to_owned(), format!("[${name}]"))));
        }
        hidden.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Self { hidden }
    }

    pub fn apply(&self, text: &str) -> String {
        let present: Vec<_> = self
            .hidden
            .iter()
            .filter(|(secret, _)| text.contains(secret))
            .collect();
        if present.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut rest = text;
        // In one pass, so that a name that was put in is never taken for another secret.
        while let Some(first) = rest.chars().next() {
            let starts_here =
                |secret: &str| rest.starts_with(secret) && !is_inside_a_word(&masked, secret, rest);
            if let Some((secret, name)) = present.iter().find(|(secret, _)| starts_here(secret)) {
                masked += name;
                rest = &rest[secret.len()..];
            } else {
                masked.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_whole_and_in_parts_and_ordinary_words_are_not() {
        let variables = [
            ("GH_TOKEN", "s3cret"),
            ("DB", "postgres://app:letmein@db/app"),
            ("PEM_KEY", "-----BEGIN\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n"),
            ("QUOTED_SECRET", "it's-a-long-one'second-half"),
            ("GIT_AUTHOR_NAME", "Build Robot"),
            ("LESS", "-R -F"),
            ("DB_PASS", "test"),
        ]
        .map(|(name, value)| (name.to_owned(), value));
        let mask = Mask::new(
            variables
                .iter()
                .map(|(name, value)| (name, (*value).to_owned())),
        );
        let cases = [
            (
                "+ curl -H 'Bearer s3cret'",
                "+ curl -H 'Bearer [$GH_TOKEN]'",
            ),
            (
                "postgres://app:letmein@db/app, password letmein",
                "[$DB], password [$DB]",
            ),
            (
                "MIIEvQIBADANBg\r\nkqhkiG9w0BAQEF",
                "[$PEM_KEY]\r\n[$PEM_KEY]",
            ),
            (
                r"'it'\''s-a-long-one'\''second-half'",
                r"'it'\''[$QUOTED_SECRET]'\''[$QUOTED_SECRET]'",
            ),
            (
                "the latest tests: -p test",
                "the latest tests: -p [$DB_PASS]",
            ),
            (
                "Build Robot ran ls -R -F on postgres",
                "Build Robot ran ls -R -F on postgres",
            ),
        ];
        for (output, masked) in cases {
            assert_eq!(mask.apply(output), masked);
        }
    }
}
