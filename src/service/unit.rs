//! Runs `delay watch` as the user's own service, so that tasks fire after a reboot: a systemd unit, or a launchd agent.

use std::{path::PathBuf, process::Command, time::Duration};

use crate::{
    error::Result,
    files,
    hosts::changes::{Changes, own_program},
    task::Store,
    text,
    wait::child,
};

const LAUNCHD: bool = cfg!(target_os = "macos");
const UNIT: &str = "delay.service";
const LABEL: &str = "dev.delay.watch";

pub fn path() -> PathBuf {
    if LAUNCHD {
        files::home().join(format!("Library/LaunchAgents/{LABEL}.plist"))
    } else {
        dirs::config_dir().unwrap_or_default().join("systemd/user").join(UNIT)
    }
}

fn systemd_unit(program: &str, store: &str) -> String {
    let quoted = |word: &str| {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('\n', "\\n"))
    };
    let (program, home) = (quoted(program), quoted(&format!("DELAY_HOME={store}")));
    format!(
        "[Unit]\nDescription=Fires delay's stored tasks\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart={program} watch\nEnvironment={home}\nRestart=always\nRestartSec=5\n\
         # Runners carry wakes, and must outlive a restart of the watcher.\nKillMode=process\n\n\
         [Install]\nWantedBy=default.target\n"
    )
}

fn launchd_agent(program: &str, store: &str) -> String {
    let [program, store] =
        [program, store].map(|text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array><string>{program}</string><string>watch</string></array>
  <key>EnvironmentVariables</key><dict><key>DELAY_HOME</key><string>{store}</string></dict>
  <key>KeepAlive</key><true/>
  <key>AbandonProcessGroup</key><true/>
</dict></plist>
"#
    )
}

pub fn plan(store: &Store, wanted: bool) -> Result<Changes> {
    let mut changes = Changes::new(path().with_file_name(".delay-receipt.json"), wanted);
    let write = if LAUNCHD { launchd_agent } else { systemd_unit };
    changes.offer(&path(), &write(&own_program()?, &store.root().to_string_lossy()))?;
    Ok(changes)
}

fn words(line: &[&str]) -> Vec<String> {
    line.iter().map(|&word| word.into()).collect()
}

/// What tells the service manager about an installation, or a removal.
pub fn commands(wanted: bool) -> Vec<Vec<String>> {
    let systemctl = |args: &[&str]| words(&[&["systemctl", "--user"], args].concat());
    match (LAUNCHD, wanted) {
        (true, true) => vec![words(&["launchctl", "load", "-w", &path().to_string_lossy()])],
        (true, false) => vec![words(&["launchctl", "unload", "-w", &path().to_string_lossy()])],
        (false, true) => {
            vec![systemctl(&["daemon-reload"]), systemctl(&["enable", UNIT]), systemctl(&["restart", UNIT])]
        }
        (false, false) => vec![systemctl(&["disable", "--now", UNIT])],
    }
}

/// Gives what the service manager said if it failed.
pub fn run(line: &[String]) -> Result<Result<(), String>> {
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]);
    let (succeeded, said) = child::ask(command, Duration::from_secs(30))?;
    Ok(if succeeded { Ok(()) } else { Err(format!("`{}` failed: {}", text::shell_line(line), said.trim())) })
}

pub fn is_enabled() -> bool {
    let line = if LAUNCHD {
        words(&["launchctl", "list", LABEL])
    } else {
        words(&["systemctl", "--user", "is-enabled", UNIT])
    };
    matches!(run(&line), Ok(Ok(())))
}
