//! What the settings of a running Claude Code say about hooks, its inbox and its shell.

use std::path::Path;

use serde_json::Value;

use super::wiring;
use crate::files;

const MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
/// With one of these on its command line, the files don't tell the whole story.
const OVERRIDING_FLAGS: &[&str] = &[
    "--settings",
    "--setting-sources",
    "--tools",
    "--disallowedTools",
    "--disallowed-tools",
    "--restricted",
    "--agent",
];

/// Each file that applies, weakest first.
pub struct Settings(Vec<Value>);

impl Settings {
    pub fn load(home: &Path, project: &Path) -> Self {
        let own = [
            home.join("settings.json"),
            project.join(".claude/settings.json"),
            project.join(".claude/settings.local.json"),
        ];
        let managed = [Path::new(MANAGED).join("managed-settings.json")]
            .into_iter()
            .chain(files::paths(&Path::new(MANAGED).join("managed-settings.d")));
        Self(own.into_iter().chain(managed).filter_map(|path| files::read_settings(&path).ok()?).collect())
    }

    fn value(&self, pointer: &str) -> Option<&Value> {
        self.0.iter().rev().find_map(|settings| settings.pointer(pointer))
    }

    fn items<'a>(&'a self, pointer: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |settings| settings.pointer(pointer)?.as_array()).flatten()
    }

    fn hooks<'a>(&'a self, pointer: &'a str) -> impl Iterator<Item = &'a Value> {
        self.items(pointer).filter_map(|group| group["hooks"].as_array()).flatten()
    }

    pub fn hook_ban(&self) -> Option<&'static str> {
        ["disableAllHooks", "allowManagedHooksOnly"]
            .into_iter()
            .find(|name| self.value(&format!("/{name}")).is_some_and(|value| value == true))
    }

    pub fn has_gate(&self) -> bool {
        let has = |pointer, call: &str| {
            self.hooks(pointer).any(|hook| wiring::is_ours(hook) && hook["command"].to_string().contains(call))
        };
        has("/hooks/PreToolUse", "insist gate") && has("/hooks/UserPromptSubmit", "insist claim")
    }

    /// The value of `crossSessionInbound`, if it keeps wakes out.
    pub fn inbox_ban(&self) -> Option<&str> {
        self.value("/crossSessionInbound")?.as_str().filter(|policy| matches!(*policy, "hold" | "refuse"))
    }

    /// Whether the session runs any command unasked and unconfined. In doubt, it doesn't.
    pub fn runs_anything(&self, mode: &str, command_line: &str) -> bool {
        let rules = |pointer| self.items(pointer).filter_map(Value::as_str);
        let is_allowed = mode == "bypassPermissions"
            || (matches!(mode, "default" | "acceptEdits" | "dontAsk")
                && rules("/permissions/allow").any(|rule| matches!(rule, "Bash" | "Bash(*)")));
        let is_confined = self.0.iter().any(|settings| settings["sandbox"]["enabled"] == true)
            || rules("/permissions/deny")
                .chain(rules("/permissions/ask"))
                .any(|rule| rule.starts_with("Bash") || rule == "*")
            || !self.hooks("/hooks/PreToolUse").all(wiring::is_ours)
            || command_line.split([' ', '=']).any(|word| OVERRIDING_FLAGS.contains(&word));
        is_allowed && !is_confined
    }
}
