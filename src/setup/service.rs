//! Runs `delay watch` as the user's own service, so that tasks fire after a reboot: a systemd unit, or a launchd agent.

use std::{path::PathBuf, process::Command, time::Duration};

use crate::{
    error::{Error, Kind, Result, refuse_if},
    hosts::installation::{Direction, Installation, Part},
    store::Store,
    sys::{child, executable, files},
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
            .unwrap_or_else(|| files::home().join(".config"))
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
pub fn refuse_unwritable_paths(store: &Store) -> Result<()> {
    let is_unfit = |sign: char| {
        sign.is_control() || matches!(sign, '\u{fdd0}'..='\u{fdef}' | '\u{fffd}'..='\u{ffff}')
    };
    for path in [
        executable::lasting_path()?,
        store.root().to_string_lossy().into(),
    ] {
        refuse_if(
            path.contains(is_unfit),
            format_args!("a service can't name the path {path:?}; move it to a plainer one"),
        )?;
    }
    Ok(())
}

pub fn installation(store: &Store) -> Result<Installation> {
    let write = if LAUNCHD { launchd_agent } else { systemd_unit };
    let text = write(
        &executable::lasting_path()?,
        &store.root().to_string_lossy(),
    );
    Ok(Installation {
        receipt: path().with_file_name(".delay-receipt.json"),
        parts: vec![Part::Offered { path: path(), text }],
        after_install: None,
        after_update: None,
        after_uninstall: "Once the service has stopped, and after a reboot, they wait until `delay watch`, `delay add` \
                          or a host is run",
    })
}

fn words(line: &[&str]) -> Vec<String> {
    line.iter().map(|&word| word.into()).collect()
}

fn systemctl(args: &[&str]) -> Vec<String> {
    words(&[&["systemctl", "--user"], args].concat())
}

/// This needs no running manager.
fn systemctl_offline(verb: &str) -> Vec<String> {
    words(&[
        "env",
        "SYSTEMD_OFFLINE=1",
        "systemctl",
        "--user",
        verb,
        UNIT,
    ])
}

/// The first turns the service on or off for later logins, and any others start or stop it now.
pub fn commands(direction: Direction) -> Vec<Vec<String>> {
    let launchctl = |verb| words(&["launchctl", verb, "-w", &path().to_string_lossy()]);
    match direction {
        Direction::Install if LAUNCHD => vec![launchctl("load")],
        Direction::Uninstall if LAUNCHD => vec![launchctl("unload")],
        Direction::Install => {
            vec![
                systemctl_offline("enable"),
                systemctl(&["daemon-reload"]),
                systemctl(&["restart", UNIT]),
            ]
        }
        Direction::Uninstall => vec![systemctl_offline("disable"), systemctl(&["stop", UNIT])],
    }
}

pub fn run(line: &[String]) -> Result<()> {
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]);
    let reply = child::ask(command, Duration::from_secs(30))?;
    if reply.succeeded {
        Ok(())
    } else {
        Err(Error::new(
            Kind::Service,
            format!("`{}` failed: {}", text::shell_line(line), reply.text.trim()),
        ))
    }
}

pub fn is_enabled() -> bool {
    let line = if LAUNCHD {
        words(&["launchctl", "list", LABEL])
    } else {
        systemctl_offline("is-enabled")
    };
    run(&line).is_ok()
}
