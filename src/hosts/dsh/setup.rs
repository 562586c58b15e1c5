//! What `install` and `doctor` need to know of DSH.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{facts::FACTS, patch, pausing::DshPausing};
use crate::{
    error::{Error, Kind, Result},
    hosts::{
        couriers,
        diagnosis::{Diagnosis, Level},
        host::Setup,
        installation::{Installation, Part},
        protocol::setup::{CALLS_JS, PluginSetup},
    },
    pause::commands::Pausing,
    store::Store,
    sys::files,
    task::{Task, environment::Environment},
};

const PLUGIN: &[(&str, &str)] = &[
    ("calls.js", CALLS_JS),
    ("package.json", include_str!("plugin/package.json")),
    ("index.js", include_str!("plugin/index.js")),
    ("courier.js", include_str!("plugin/courier.js")),
    ("agents.js", include_str!("plugin/agents.js")),
    ("messages.js", include_str!("plugin/messages.js")),
    ("log.js", include_str!("plugin/log.js")),
    ("inbox.js", include_str!("plugin/inbox.js")),
    ("limits.js", include_str!("plugin/limits.js")),
    ("steps.js", include_str!("plugin/steps.js")),
    ("gate.js", include_str!("plugin/gate.js")),
    ("tools.js", include_str!("plugin/tools.js")),
    ("wakes.js", include_str!("plugin/wakes.js")),
    ("pauses.js", include_str!("plugin/pauses.js")),
    ("surface.js", include_str!("plugin/surface.js")),
    ("usage.js", include_str!("plugin/usage.js")),
    (
        "client.js",
        concat!(
            include_str!("plugin/page/server.js"),
            include_str!("plugin/page/pause.js"),
            include_str!("plugin/page/chat.js"),
            include_str!("plugin/page/waits.js"),
            include_str!("plugin/page/index.js")
        ),
    ),
];

pub struct DshSetup;

fn profile(home: &Path) -> PathBuf {
    home.join("profiles/web")
}

pub fn has_plugin(home: &Path) -> bool {
    profile(home).join("delay/index.js").exists()
}

/// Whether the `delay` that the installed plugin starts is no longer there.
pub fn has_lost_its_program(home: &Path) -> bool {
    #[derive(Deserialize)]
    struct Installed {
        program: PathBuf,
    }
    let installed = files::read_lossy::<Installed>(&profile(home).join("delay/setup.json"));
    installed.is_some_and(|installed| !installed.program.exists())
}

impl Setup for DshSetup {
    fn installation(&self, store: &Store, _: Option<&Path>) -> Result<Installation> {
        let profile = profile(&FACTS.home());
        let folder = profile.join("delay");
        let setup = PluginSetup::new(store)?.to_json() + "\n";
        let mut parts = vec![Part::Own {
            path: folder.join("setup.json"),
            text: setup,
        }];
        for &(name, text) in PLUGIN {
            parts.push(Part::Own {
                path: folder.join(name),
                text: text.into(),
            });
        }
        parts.push(Part::Shared {
            path: profile.join("cordis.patch.yml"),
            blank: "[]\n",
            edit: Box::new(patch::edit),
        });
        Ok(Installation {
            receipt: folder.join("receipt.json"),
            parts,
            after_install: Some("start `dsh --profile web`; if it runs already, reload its page"),
            after_update: Some("restart DSH to load the new plugin"),
            after_uninstall: "Their checks go on, but their wakes stay due until the plugin is installed again",
        })
    }

    fn program(&self, _: &Environment) -> Result<PathBuf> {
        which::which(FACTS.name).map_err(|_| {
            Error::new(
                Kind::NoHostProgram,
                "not on PATH, so its version is unknown",
            )
        })
    }

    fn examine(
        &self,
        store: &Store,
        environment: &Environment,
        pending: &[Task],
    ) -> Result<Vec<Diagnosis>> {
        let mut found = Vec::new();
        if let Err(error) = self.program(environment) {
            found.push(Diagnosis::fault(
                "dsh",
                Level::Note,
                error.message,
                format!("compare it with {}", FACTS.tested_version),
            ));
        }
        if couriers::running(store, FACTS.name).is_empty() {
            let message = "no DSH with the plugin is running, so its wakes wait";
            found.push(Diagnosis::fault(
                "dsh courier",
                Level::for_tasks(pending),
                message,
                "start `dsh --profile web`",
            ));
        } else {
            found.push(Diagnosis::ok(
                "dsh courier",
                "DSH is running with the plugin",
            ));
        }
        if let Err(error) = DshPausing.default_mode(&FACTS.home()) {
            found.push(Diagnosis::fault(
                "dsh pause",
                Level::Note,
                error.message,
                "choose a pause granularity in DSH's settings",
            ));
        }
        Ok(found)
    }
}
