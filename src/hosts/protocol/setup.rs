//! What is installed with every plugin.

use serde::Serialize;

use crate::{
    agent::{action::OwnTool, tools::definition::Definition},
    error::Result,
    store::Store,
    sys::executable,
};

/// What `rpc.rs` does, for the plugin.
pub const CALLS_JS: &str = include_str!("calls.js");

/// What a plugin must know before it has a courier.
#[derive(Serialize)]
pub struct PluginSetup {
    program: String,
    store: String,
    tools: Vec<Definition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Definition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Definition>,
}

impl PluginSetup {
    pub fn new(store: &Store) -> Result<Self> {
        Ok(Self {
            program: executable::lasting_path()?,
            store: store.root().to_string_lossy().into(),
            tools: OwnTool::ALL.map(Definition::of).into(),
            search: None,
            wait: None,
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("it holds only strings and collections")
    }
}
