//! Notifications on the user's desktop.

use std::ffi::OsStr;

/// `variable` looks one up in the environment of the user's shell.
pub fn is_present<'a>(variable: impl Fn(&str) -> Option<&'a OsStr>) -> bool {
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|name| variable(name).is_some_and(|value| !value.is_empty()));
    has_display || cfg!(target_os = "macos")
}

/// The command that shows one. Its texts are never read as code or markup.
pub fn notification(title: &str, body: &str) -> Vec<String> {
    if cfg!(target_os = "macos") {
        let script = "on run texts\ndisplay notification (item 2 of texts) with title (item 1 of texts)\nend run";
        return ["osascript", "-e", script, "--", title, body]
            .map(String::from)
            .into();
    }
    let body = body
        .replace('\\', "\\\\")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    ["notify-send", "--app-name=delay", "--", title, &body]
        .map(String::from)
        .into()
}
