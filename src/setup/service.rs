//! Runs `delay watch` as the user's own service, so that tasks fire after a reboot: a systemd unit, or a launchd agent.

use std::{path::PathBuf, process::Command, time::Duration};

use super::changes::Changes;
use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::{Store, records::Dir},
    sys::{child, files},
    text,
};

const LAUNCHD: bool = cfg!(target_os = "macos");
const UNIT: &str = "delay.service";
const LABEL: &str = "dev.delay.watch";

pub fn path() -> PathBuf {
    if LAUNCHD {
        files::home().join(format!("Library/LaunchAgents/{LABEL}.plist"))
    } else {
        dirs::config_dir()
            .unwrap_or_default()
            .join("systemd/user")
            .join(UNIT)
    }
}

fn systemd_unit(program: &str, store: &str) -> String {
    let quoted = |word: &str| {
        format!(
            "\"{}\"",
            word.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('%', "%%")
        )
    };
    let home = quoted(&format!("DELAY_HOME={store}"));
    // systemd takes quotes, backslashes and more in an argument, but not in the program's own path.
    let program = if program
        .chars()
        .all(|sign| sign.is_alphanumeric() || "/._-+@ ".contains(sign))
    {
        quoted(program)
    } else {
        format!(
            r#"/bin/sh -c 'exec "$$0" "$$@"' {}"#,
            quoted(program).replace('$', "$$")
        )
    };
    format!(
        "[Unit]\nDescription=Fires delay's stored tasks\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart={program} watch --service\nEnvironment={home}\nRestart=always\nRestartSec=5\n\
         # Runners carry wakes, and must outlive a restart of the watcher.\nKillMode=process\n\n\
         [Install]\nWantedBy=default.target\n"
    )
}

fn launchd_agent(program: &str, store: &str) -> String {
    let [program, store] = [program, store].map(|text| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    });
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array><string>{program}</string><string>watch</string><string>--service</string></array>
  <key>EnvironmentVariables</key><dict><key>DELAY_HOME</key><string>{store}</string></dict>
  <key>KeepAlive</key><true/>
  <key>AbandonProcessGroup</key><true/>
</dict></plist>
"#
    )
}

/// Neither kind of file can hold a control character, or what is not text.
fn refuse_unwritable(path: &str) -> Result<()> {
    let is_unfit = |sign: char| {
        sign.is_control() || matches!(sign, '\u{fdd0}'..='\u{fdef}' | '\u{fffd}'..='\u{ffff}')
    };
    refuse_if(
        path.contains(is_unfit),
        format_args!("a service can't name the path {path:?}; move it to a plainer one"),
    )
}

pub fn plan(store: &Store, wanted: bool) -> Result<Changes> {
    let mut changes = Changes::new(path().with_file_name(".delay-receipt.json"), wanted);
    let write = if LAUNCHD { launchd_agent } else { systemd_unit };
    let (program, home) = (
        crate::sys::program::lasting_path()?,
        store.root().to_string_lossy(),
    );
    if wanted {
        refuse_unwritable(&program)?;
        refuse_unwritable(&home)?;
    } else if changes.was_installed {
        let attempt_status = "Once the service has stopped, and after a reboot, they wait until `delay watch`, `delay add` or a host is run";
        changes.note_pending(store.ids(Dir::Pending)?, attempt_status);
    }
    changes.offer(&path(), &write(&program, &home))?;
    Ok(changes)
}

fn words(line: &[&str]) -> Vec<String> {
    line.iter().map(|&word| word.into()).collect()
}

/// Turns the service on or off for later logins. With systemd this needs no running manager.
pub fn switch(wanted: bool) -> Vec<String> {
    match LAUNCHD {
        true => words(&[
            "launchctl",
            if wanted { "load" } else { "unload" },
            "-w",
            &path().to_string_lossy(),
        ]),
        false => words(&[
            "env",
            "SYSTEMD_OFFLINE=1",
            "systemctl",
            "--user",
            if wanted { "enable" } else { "disable" },
            UNIT,
        ]),
    }
}

/// Starts or stops it now.
pub fn nudges(wanted: bool) -> Vec<Vec<String>> {
    let systemctl = |args: &[&str]| words(&[&["systemctl", "--user"], args].concat());
    match (LAUNCHD, wanted) {
        (true, _) => Vec::new(),
        (false, true) => vec![systemctl(&["daemon-reload"]), systemctl(&["restart", UNIT])],
        (false, false) => vec![systemctl(&["stop", UNIT])],
    }
}

pub fn run(line: &[String]) -> Result<()> {
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]);
    let child::Reply {
        succeeded,
        text: said,
    } = child::ask(command, Duration::from_secs(30))?;
    if succeeded {
        Ok(())
    } else {
        Err(Error::new(
            Kind::Service,
            format!("`{}` failed: {}", text::shell_line(line), said.trim()),
        ))
    }
}

pub fn is_enabled() -> bool {
    let line = if LAUNCHD {
        words(&["launchctl", "list", LABEL])
    } else {
        words(&[
            "env",
            "SYSTEMD_OFFLINE=1",
            "systemctl",
            "--user",
            "is-enabled",
            UNIT,
        ])
    };
    run(&line).is_ok()
}
