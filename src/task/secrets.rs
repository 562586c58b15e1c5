//! Which variables may be written to disk, and how the others are kept out of output.
//!
//! Only what is plainly harmless, by both its name and its value, is written. A wrong guess the other way costs nothing
//! before a reboot.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

/// Variables with their values, which are in no file.
pub type Secrets = BTreeMap<String, OsString>;

/// Anywhere in a name.
const SECRET_PARTS: &[&str] =
    &["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTHORIZATION", "COOKIE", "WEBHOOK", "PRIVATE"];
/// As a whole word of a name.
const SECRET_WORDS: &[&str] =
    &["PW", "PWD", "PAT", "PIN", "OTP", "AUTH", "JWT", "BEARER", "DSN", "HEADERS", "SESSION", "SALT", "SEED", "PSK"];
/// Names, or starts or ends of names, that only look secret.
const FALSE_ALARMS: &[&str] = &["GIT_CONFIG_KEY_", "XDG_SESSION_", "DESKTOP_SESSION", "ASKPASS", "BYPASS", "_TOKENS"];
/// Values that tell nothing, under any name.
const SWITCHES: &[&str] = &["", "0", "1", "true", "false", "yes", "no", "on", "off", "none"];
const MAX_WORD_BYTES: usize = 32;
const MAX_SYLLABLE_BYTES: usize = 12;
/// A shorter value would be found in ordinary output by chance.
const MIN_MASKED_BYTES: usize = 8;

fn is_secret_name(name: &str) -> bool {
    let name = FALSE_ALARMS.iter().fold(name.to_uppercase(), |name, alarm| name.replace(alarm, "_"));
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    SECRET_PARTS.iter().any(|part| name.contains(part)) || words.any(|word| SECRET_WORDS.contains(&word))
}

/// `us`, `Berlin`, `8080`, `v2` or `256color`, but nothing that mixes letters and digits as a password does.
fn is_syllable(text: &str) -> bool {
    let number = text.strip_prefix('v').unwrap_or(text);
    let is_number = number.len() <= 6 && number.bytes().all(|byte| byte.is_ascii_digit());
    let letters = text.strip_prefix("256").unwrap_or(text).as_bytes();
    let is_word = letters.iter().all(u8::is_ascii_uppercase)
        || (letters.first().is_some_and(u8::is_ascii_alphabetic) && letters[1..].iter().all(u8::is_ascii_lowercase));
    is_number || (is_word && letters.len() <= MAX_SYLLABLE_BYTES)
}

fn is_words(text: &str) -> bool {
    text.split(['-', '_', '.', ',', ':', '/']).all(is_syllable)
}

/// Paths, separated by colons. A key in base64 may start with a slash too, but not with a folder that exists.
fn is_paths(text: &str) -> bool {
    let is_path = |path: &str| {
        let top: std::path::PathBuf = Path::new(path).components().take(2).collect();
        path.starts_with('/') && top.exists() && !path.contains(['=', '?', '\n'])
    };
    text.split(':').any(is_path) && text.split(':').all(|path| is_path(path) || is_words(path.trim_start_matches('~')))
}

/// With no login, no query, and only plain words in its host and path.
fn is_plain_address(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| is_words(scheme) && is_words(rest))
}

pub fn is_harmless(name: &str, value: &str) -> bool {
    // Without the four that are named nothing would run, and they are places, whatever those are called.
    if SWITCHES.contains(&value.to_lowercase().as_str()) || ["PATH", "HOME", "PWD", "OLDPWD"].contains(&name) {
        return true;
    }
    if is_secret_name(name) {
        let is_an_address = name.to_uppercase().ends_with("URL") && !name.to_uppercase().contains("HOOK");
        // The path of a key file or an agent's socket is no secret, and losing it would change whom a command acts as.
        return (value.starts_with('/') && Path::new(value).exists()) || (is_an_address && is_plain_address(value));
    }
    let is_short_word = value.len() <= MAX_WORD_BYTES && is_words(value) && value.matches(':').count() == 0;
    let is_number = value.len() <= 10 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_short_word || is_number || is_paths(value) || is_plain_address(value)
}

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
    let is_telling =
        |piece: &&str| piece.len() >= MIN_MASKED_BYTES && !is_paths(piece) && (is_secret || !is_words(piece));
    let mut parts: Vec<_> = pieces.filter(is_telling).collect();
    let password = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
    parts.extend(password.map(|(_, password)| password).filter(|password| password.len() >= 4));
    let is_phrase = value.split_whitespace().all(is_words);
    if (is_secret && value.len() >= 4) || (value.len() >= 6 && !is_phrase) {
        parts.push(value.trim());
    }
    parts
}

impl Mask {
    pub fn new<'a>(variables: impl IntoIterator<Item = (&'a String, String)>) -> Self {
        let mut hidden = Vec::new();
        for (name, value) in variables.into_iter().filter(|(name, value)| !is_harmless(name, value)) {
            let parts = telling_parts(name, &value).into_iter().filter(|part| !part.is_empty());
            hidden.extend(parts.map(|part| (part.to_owned(), format!("[${name}]"))));
        }
        hidden.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Self { hidden }
    }

    pub fn apply(&self, text: &str) -> String {
        let present: Vec<_> = self.hidden.iter().filter(|(secret, _)| text.contains(secret)).collect();
        let mut masked = String::new();
        let mut rest = text;
        // In one pass, so that a name that was put in is never taken for another secret.
        while let Some(first) = rest.chars().next().filter(|_| !present.is_empty()) {
            match present.iter().find(|(secret, _)| rest.starts_with(secret)) {
                Some((secret, name)) => {
                    masked += name;
                    rest = &rest[secret.len()..];
                }
                None => {
                    masked.push(first);
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        masked + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_plainly_harmless_is_written() {
        let withheld = [
            ("gh_token", "x"),
            ("MYSQL_PWD", "x"),
            ("DB_PASS2", "x"),
            ("BW_SESSION", "abc"),
            ("CARD_PIN", "1234"),
            ("AWS_SECRET_ACCESS_KEY", "/starts/like/a/path"),
            ("PLAIN", "/JalrXUtnFEMI/K7MDENG/bPxRfiCY"),
            ("PLAIN", "ghp_16C7e42F292c6912E7710c838347Ae178B4a"),
            ("PLAIN", "hunter2"),
            ("PLAIN", "admin:letmein"),
            ("PLAIN", "4111111111111111"),
            ("PLAIN", "0b0f2f6c-5d1e-4c3a-9f55-7f1f6c1d2e3a"),
            ("PLAIN", "correct horse battery staple"),
            ("DATABASE_URL", "postgres://app:letmein@db/app"),
            ("ORIGIN", "https://example.test/a?sig=abc"),
            ("NOTIFY", "https://example.test/services/T0A1/B0C2/x9Yk3LmQ"),
            ("WEBHOOK_URL", "https://example.test/private"),
            ("CONN", "Server=db;Password=letmein"),
        ];
        let written = [
            ("KUBECONFIG", "/etc/kube"),
            ("SSH_AUTH_SOCK", "/dev/null"),
            ("PYTHONPATH", "/usr/lib/python3.11::src"),
            ("AUTH_URL", "https://login.example.test/v2/oauth"),
            ("ANTHROPIC_BASE_URL", "http://127.0.0.1:8471"),
            ("MAX_THINKING_TOKENS", "8000"),
            ("GIT_CONFIG_KEY_0", "user.name"),
            ("GIT_ASKPASS", "echo"),
            ("TERM", "xterm-256color"),
            ("LANG", "en_US.UTF-8"),
            ("TZ", "America/New_York"),
            ("AWS_REGION", "us-east-1"),
            ("API_TOKEN", ""),
            ("USE_KEYRING", "False"),
        ];
        assert_eq!(withheld.iter().find(|(name, value)| is_harmless(name, value)), None);
        assert_eq!(written.iter().find(|(name, value)| !is_harmless(name, value)), None);
    }

    #[test]
    fn a_secret_is_masked_whole_and_in_parts_and_ordinary_words_are_not() {
        let variables = [
            ("GH_TOKEN", "s3cret"),
            ("DB", "postgres://app:letmein@db/app"),
            ("PEM_KEY", "-----BEGIN\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n"),
            ("QUOTED_SECRET", "it's-a-long-one'second-half"),
            ("GIT_AUTHOR_NAME", "Build Robot"),
            ("LESS", "-R -F"),
        ]
        .map(|(name, value)| (name.to_owned(), value));
        let mask = Mask::new(variables.iter().map(|(name, value)| (name, (*value).to_owned())));
        let cases = [
            ("+ curl -H 'Bearer s3cret'", "+ curl -H 'Bearer [$GH_TOKEN]'"),
            ("postgres://app:letmein@db/app, password letmein", "[$DB], password [$DB]"),
            ("MIIEvQIBADANBg\r\nkqhkiG9w0BAQEF", "[$PEM_KEY]\r\n[$PEM_KEY]"),
            (r"'it'\''s-a-long-one'\''second-half'", r"'it'\''[$QUOTED_SECRET]'\''[$QUOTED_SECRET]'"),
            ("Build Robot ran ls -R -F on postgres", "Build Robot ran ls -R -F on postgres"),
        ];
        for (output, masked) in cases {
            assert_eq!(mask.apply(output), masked);
        }
    }
}
