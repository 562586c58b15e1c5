//! What the plugin asks of the courier. The plugin only translates; every rule is applied here.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    thread,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Dsh, TOOLBOX,
    link::Plugin,
    rpc::{self, Message},
    setting,
};
use crate::{
    agent::{
        gate::{Call, Decision},
        hold,
        pause::Activity,
        tools::{Caller, Tool},
        turn::Turn,
    },
    error::{Error, Result},
    hosts::{self, Host, Live, pausing},
    task::{Store, event},
    wait::bell,
};

/// Each method reads the fields that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    session: String,
    dir: PathBuf,
    /// Empty outside a woken turn.
    launch: String,
    tool: String,
    input: Value,
    approved: bool,
    run: String,
    busy: bool,
    word: String,
}

pub fn start(store: Store) -> Arc<Plugin> {
    let (rpc, sessions, closed) = Default::default();
    let plugin = Arc::new(Plugin { store, home: Dsh.home(), rpc, sessions, closed });
    let reader = Arc::clone(&plugin);
    thread::spawn(move || {
        reader.rpc.read(|message| receive(&reader, message));
        reader.closed.store(true, Ordering::SeqCst);
        bell::ring();
    });
    plugin
}

fn receive(plugin: &Arc<Plugin>, Message { id, method, params, .. }: Message) {
    let Some(id) = id else {
        // The one notice: the list of live sessions. It is taken in at once, so that later requests see it.
        let listed: Vec<Params> = serde_json::from_value(params).unwrap_or_default();
        *plugin.sessions.lock().expect("no holder panics") =
            listed.iter().filter_map(|params| params.live().ok()).collect();
        return bell::ring();
    };
    let plugin = Arc::clone(plugin);
    thread::spawn(move || {
        let params = serde_json::from_value(params).map_err(|cause| Error::usage(format!("bad request: {cause}")));
        rpc::answer(id, params.and_then(|params| serve(&plugin, &method.unwrap_or_default(), &params)));
    });
}

impl Params {
    fn live(&self) -> Result<Live> {
        let activity = Activity { run: self.run.clone(), busy: self.busy };
        Ok(Live { session: Dsh.session(&self.session)?, dir: self.dir.clone(), activity })
    }
}

fn serve(plugin: &Plugin, method: &str, params: &Params) -> Result<Value> {
    let store = &plugin.store;
    if method == "setting" {
        if !params.word.is_empty() {
            setting::write(&plugin.home, params.word.parse()?)?;
        }
        return Ok(setting::read(&plugin.home)
            .map_or_else(|error| json!({ "mode": "safe", "warning": error.message }), |mode| json!({ "mode": mode })));
    }
    let live = params.live()?;
    let turn = Turn { store, session: &live.session, launch: &params.launch };
    Ok(match method {
        "claim" => json!({ "refusal": turn.claim()?.err() }),
        "gate" => match turn.admit(&TOOLBOX, &Call { tool: &params.tool, input: &params.input }, None, &params.dir)? {
            Decision::Free => json!({ "allowed": true }),
            Decision::Granted => json!({ "allowed": true, "granted": true }),
            Decision::Denied(reason) => json!({ "allowed": false, "reason": reason }),
            Decision::Over(reason) => json!({ "allowed": false, "reason": reason, "stop": true }),
        },
        "tool" => {
            let tool =
                Tool::named(&params.tool).ok_or_else(|| Error::usage("no such tool; run `delay install dsh` again"))?;
            let woken_by = (!params.launch.is_empty()).then(|| event::task_of(&params.launch).into());
            let environment = hosts::environment(None, &[])?;
            let caller =
                Caller { session: live.session, dir: live.dir, environment, woken_by, approved: params.approved };
            hosts::call_tool(store, tool, &caller, &params.input)?.into()
        }
        "boundary" => json!(hold::at_boundary(store, &live.session, || Some(plugin.live(&live.session.id)?.activity))?),
        "pause" => {
            let live = plugin.live(&live.session.id).unwrap_or(live);
            let status = pausing::act(store, &live, params.word.parse()?, None)?;
            let mut report = json!(status);
            report["text"] =
                status.warning.iter().fold(status.to_string(), |text, warning| format!("{text}\n{warning}")).into();
            report
        }
        _ => return Err(Error::usage(format!("no method {method}; run `delay install dsh` again"))),
    })
}
