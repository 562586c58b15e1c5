//! The tools as a model is told of them.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::arguments::{CancelArguments, Input, PollArguments, ScheduleArguments, SearchArguments};
use crate::{agent::action::OwnTool, error::Result};

#[derive(Serialize)]
pub struct Definition {
    name: &'static str,
    description: &'static str,
    parameters: Parameters,
}

/// A JSON schema.
#[derive(Serialize, Deserialize)]
struct Parameters {
    r#type: String,
    #[serde(default)]
    properties: Map<String, Value>,
    #[serde(default)]
    required: Vec<String>,
    #[serde(rename = "additionalProperties", skip_deserializing)]
    takes_others: bool,
}

#[derive(JsonSchema)]
struct NoArguments {}

/// Hosts take only a small part of JSON Schema: one type for each value, and no formats or ranges.
fn simplify(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type") {
        let first = types[0].clone();
        schema.insert("type".into(), first);
    }
    schema.remove("format");
    schema.remove("minimum");
}

impl Parameters {
    fn of<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        let schema = settings
            .with_transform(RecursiveTransform(simplify))
            .into_generator()
            .into_root_schema_for::<T>();
        serde_json::from_value(schema.to_value()).expect("the schema of a struct")
    }

    fn and(mut self, other: Self) -> Self {
        self.properties.extend(other.properties);
        self.required.extend(other.required);
        self
    }
}

impl Definition {
    pub fn of(tool: OwnTool) -> Self {
        let (description, parameters) = match tool {
            OwnTool::Schedule => (
                "Put off a decision: be woken in this conversation later, with the notes you leave now. Waiting costs \
                 nothing and survives restarts. The woken turn can only read and search, unless the user grants more. \
                 Give `after` or `until`, then end your turn.",
                Parameters::of::<ScheduleArguments>(),
            ),
            OwnTool::Poll => (
                "Like delay_schedule, with a command that gathers evidence. It runs once (`after` or `until`), or every \
                 `every` until it exits 0 or a bound is reached (`for` or `attempts`). No model is called meanwhile; you \
                 are woken once, with its last output. It runs outside the sandbox, so the user is asked first.",
                Parameters::of::<PollArguments>().and(Parameters::of::<ScheduleArguments>()),
            ),
            OwnTool::List => (
                "List this conversation's pending delay tasks, and those that ended in the last day.",
                Parameters::of::<NoArguments>(),
            ),
            OwnTool::Cancel => (
                "Cancel one of this conversation's delay tasks, with any follow-up.",
                Parameters::of::<CancelArguments>(),
            ),
        };
        Self {
            name: tool.name(),
            description,
            parameters,
        }
    }

    /// Only for a host whose own searching needs its shell.
    pub fn of_search() -> Self {
        Self {
            name: "delay_search",
            description: "Search or list local files, in a turn that delay woke, where the shell is closed. Skips what \
                          git ignores.",
            parameters: Parameters::of::<SearchArguments>(),
        }
    }

    pub(super) fn input(&self, input: &Value) -> Result<Input> {
        let known: Vec<_> = self
            .parameters
            .properties
            .keys()
            .map(String::as_str)
            .collect();
        Input::new(input, self.name, &known)
    }
}
