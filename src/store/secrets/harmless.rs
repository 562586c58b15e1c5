//! Which variables may be written to disk.
//!
//! Only what is plainly harmless, by both its name and its value, is written. A wrong guess the other way costs nothing
//! before a reboot.

use std::path::Path;

use crate::{task::notice::NOTIFY_VARIABLE, text::pattern};

/// Anywhere in a name.
const SECRET_PARTS: &[&str] = &[
    "KEY",
    "TOKEN",
    "SECRET",
    "PASS",
    "CRED",
    "AUTHORIZATION",
    "COOKIE",
    "WEBHOOK",
    "PRIVATE",
];
/// As a whole word of a name.
const SECRET_WORDS: &[&str] = &[
    "PW", "PWD", "PAT", "PIN", "OTP", "AUTH", "JWT", "BEARER", "DSN", "HEADERS", "SESSION", "SALT",
    "SEED", "PSK",
];
/// Names, or starts or ends of names, that only look secret.
const FALSE_ALARMS: &[&str] = &[
    "GIT_CONFIG_KEY_",
    "XDG_SESSION_",
    "DESKTOP_SESSION",
    "ASKPASS",
    "BYPASS",
    "_TOKENS",
];
/// What terminals, shells and logins set, by the first words of the name. Many differ each time, so would never come back.
const FAMILIAR: &[&str] = &[
    "ATUIN_",
    "COLORFGBG",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "GNOME_TERMINAL_",
    "GPG_TTY",
    "HISTCONTROL",
    "HISTTIMEFORMAT",
    "INVOCATION_ID",
    "ITERM_SESSION_ID",
    "JOURNAL_STREAM",
    "KITTY_",
    "KONSOLE_",
    "LESS",
    "LESSCLOSE",
    "LESSOPEN",
    "LS_COLORS",
    "LSCOLORS",
    "PS1",
    "PS2",
    "PS4",
    "SECURITYSESSIONID",
    "SESSION_MANAGER",
    "SSH_AUTH_SOCK",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "STARSHIP_SESSION_KEY",
    "STY",
    "TERM_",
    "TMUX",
    "VSCODE_",
    "WEZTERM_",
    "WINDOWID",
    "WT_",
    "XAUTHORITY",
    "XPC_",
    "__CF_",
];
/// As the last word of a name: it describes or configures something, and opens nothing.
const DESCRIPTIVE: &[&str] = &[
    "ARCH",
    "BRANCH",
    "BROWSER",
    "CLUSTER",
    "COMMAND",
    "CONTEXT",
    "DATE",
    "EDITOR",
    "EMAIL",
    "ENABLED",
    "ENV",
    "FLAGS",
    "HOST",
    "HOSTNAME",
    "LOCALE",
    "METHOD",
    "MODE",
    "MODEL",
    "NAME",
    "NAMESPACE",
    "NO_PROXY",
    "OPTIONS",
    "OPTS",
    "PAGER",
    "PREFIX",
    "PROFILE",
    "PROJECT",
    "PROMPT",
    "PROVIDER",
    "REGION",
    "REPO",
    "REPOSITORY",
    "TARGET",
    "TYPE",
    "USER",
    "VISUAL",
    "ZONE",
];
/// The same, for names whose values may be long hashes.
const VERSIONS: &[&str] = &[
    "COMMIT", "DIGEST", "IMAGE", "REF", "RELEASE", "REV", "REVISION", "SHA", "TAG", "VERSION",
];
pub const WAY_BACK: &str =
    "run `delay list` in a shell that has the same values, or set the task again";
/// Values that tell nothing, under any name.
const SWITCHES: &[&str] = &[
    "", "0", "1", "true", "false", "yes", "no", "on", "off", "none",
];
const MAX_WORD_BYTES: usize = 32;
const MAX_SYLLABLE_BYTES: usize = 12;
/// A shorter value would be found in ordinary output by chance.
pub const MIN_MASKED_BYTES: usize = 8;

pub fn is_secret_name(name: &str) -> bool {
    let name = FALSE_ALARMS
        .iter()
        .fold(name.to_uppercase(), |name, alarm| name.replace(alarm, "_"));
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    SECRET_PARTS.iter().any(|part| name.contains(part))
        || words.any(|word| SECRET_WORDS.contains(&word))
}

/// `us`, `Berlin`, `8080`, `v2` or `256color`, but nothing that mixes letters and digits as a password does.
pub fn is_syllable(text: &str) -> bool {
    let number = text.strip_prefix('v').unwrap_or(text);
    let is_number = number.len() <= 6 && number.bytes().all(|byte| byte.is_ascii_digit());
    let letters = text.strip_prefix("256").unwrap_or(text).as_bytes();
    let is_word = letters.iter().all(u8::is_ascii_uppercase)
        || (letters.first().is_some_and(u8::is_ascii_alphabetic)
            && letters[1..].iter().all(u8::is_ascii_lowercase));
    is_number || (is_word && letters.len() <= MAX_SYLLABLE_BYTES)
}

pub fn is_words(text: &str) -> bool {
    text.split(['-', '_', '.', ',', ':', '/']).all(is_syllable)
}

/// Paths, separated by colons. A key in base64 may start with a slash too, but not with a folder that exists.
pub fn is_paths(text: &str) -> bool {
    let is_path = |path: &str| {
        let top: std::path::PathBuf = Path::new(path).components().take(2).collect();
        path.starts_with('/') && top.exists() && !path.contains(['=', '?', '\n'])
    };
    text.split(':').any(is_path)
        && text
            .split(':')
            .all(|path| is_path(path) || is_words(path.trim_start_matches('~')))
}

/// With no login, no query, and only plain words in its host and path.
fn is_plain_address(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, rest)| is_words(scheme) && is_words(rest))
}

/// A long run of letters and digits, or a login, anywhere in the text.
fn has_token(text: &str) -> bool {
    let is_token = |run: &str| {
        run.len()
            >= if run.contains(|c: char| c.is_ascii_digit()) {
                16
            } else {
                24
            }
    };
    let has_login = pattern!(r"://[^/\s]*@|(?i:pass|token|secret|key|auth)\w*[=: ]").is_match(text);
    has_login
        || text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_token)
}

/// Whether the name says what the value is, and the value is in keeping with that.
fn is_explained(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let is_last_word = |word: &&str| {
        name.strip_suffix(word)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
    };
    // Compilers' flags are spelt as one word.
    let ends_with = |words: &[&str]| {
        words
            .iter()
            .any(|word| is_last_word(word) || (*word == "FLAGS" && name.ends_with(word)))
    };
    let after = |start: &&str| {
        name.strip_prefix(start)
            .filter(|rest| start.ends_with('_') || rest.is_empty() || rest.starts_with('_'))
    };
    let has_more_than_hashes =
        || has_token(&pattern!(r"\b[0-9a-f]{16,64}\b").replace_all(value, ""));
    if let Some(rest) = FAMILIAR.iter().find_map(after) {
        return !is_secret_name(&rest.replace("SESSION", "")) && !has_more_than_hashes();
    }
    if is_secret_name(&name) {
        return ends_with(DESCRIPTIVE) && is_syllable(value);
    }
    (ends_with(DESCRIPTIVE) && !has_token(value))
        || (ends_with(VERSIONS) && !has_more_than_hashes())
}

/// Whether a text that holds this withheld value can only have it from this variable, and must not be stored so.
pub fn is_unmistakable(name: &str, value: &str) -> bool {
    value.len() >= MIN_MASKED_BYTES
        && !is_words(value)
        && (is_secret_name(name) || has_token(value))
}

/// A few of the names, and first those that look like a secret's.
pub fn in_short(names: &[String]) -> String {
    let mut names: Vec<_> = names.iter().map(String::as_str).collect();
    names.sort_by_key(|name| !is_secret_name(name));
    let rest = names.split_off(names.len().min(3));
    if rest.is_empty() {
        names.join(", ")
    } else {
        format!("{} and {} more", names.join(", "), rest.len())
    }
}

pub fn is_harmless(name: &str, value: &str) -> bool {
    // These four hold only folders, whatever the folders' names look like, and nothing runs without them.
    if SWITCHES.contains(&value.to_lowercase().as_str())
        || ["PATH", "HOME", "PWD", "OLDPWD"].contains(&name)
    {
        return true;
    }
    // A command of the user's, which must outlast a reboot as an `--exec` does.
    if name == NOTIFY_VARIABLE {
        return !has_token(&pattern!(r"\$\{?\w+").replace_all(value, ""));
    }
    if is_secret_name(name) {
        let is_an_address =
            name.to_uppercase().ends_with("URL") && !name.to_uppercase().contains("HOOK");
        // The path of a key file or an agent's socket is no secret, and losing it would change whom a command acts as.
        return (value.starts_with('/') && Path::new(value).exists())
            || (is_an_address && is_plain_address(value))
            || is_explained(name, value);
    }
    // More words than three may be a passphrase.
    let is_short_word = value.len() <= MAX_WORD_BYTES
        && is_words(value)
        && !value.contains(':')
        && value.split('-').count() <= 3;
    let is_number = value.len() <= 10 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_padding = value.bytes().all(|byte| Some(byte) == value.bytes().next());
    is_short_word
        || is_number
        || is_padding
        || is_paths(value)
        || is_plain_address(value)
        || is_explained(name, value)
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
            ("DB", "correct-horse-battery-staple"),
            ("TERM_TOKEN", "abc"),
            ("HISTORY_DB", "hunter2"),
            ("SEARCH", "hunter2"),
            ("STYLE_ID", "0b0f2f6c5d1e4c3a9f557f1f6c1d2e3a"),
            ("KEY_NAME", "x9Yk3LmQ"),
            ("JAVA_OPTS", "-Ddb.password=letmein"),
            ("PROJECT", "ghp_16C7e42F292c6912E7710c838347Ae178B4a"),
            ("GIT_REF", "https://app:letmein@example.test/a"),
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
            ("TAG", "web-20270102-3f2a9c1"),
            ("GIT_SHA", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
            ("RELEASE", "v2.14.0-rc1"),
            ("CFLAGS", "-O2 -Wall"),
            ("GIT_AUTHOR_EMAIL", "robot@example.test"),
            ("no_proxy", "localhost,.example.test,10.0.0.0/8"),
            ("AUTH_MODE", "enabled"),
            ("TMUX_PANE", "%3"),
            ("SSH_CONNECTION", "10.0.0.2 50122 10.0.0.1 22"),
            (
                "TERM_SESSION_ID",
                "w0t0p0:0B0F2F6C-5D1E-4C3A-9F55-7F1F6C1D2E3A",
            ),
            ("ATUIN_SESSION", "0b0f2f6c5d1e4c3a9f557f1f6c1d2e3a"),
            (
                "PADDING",
                "XXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXX",
            ),
            ("USE_KEYRING", "False"),
        ];
        assert_eq!(
            withheld
                .iter()
                .find(|(name, value)| is_harmless(name, value)),
            None
        );
        assert_eq!(
            written
                .iter()
                .find(|(name, value)| !is_harmless(name, value)),
            None
        );
    }
}
