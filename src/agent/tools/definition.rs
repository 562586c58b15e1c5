//! The tools as a model is told of them.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::arguments::{
    CancelArguments, Input, PollArguments, ScheduleArguments, SearchArguments, WaitArguments,
};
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    required: Vec<String>,
}

#[derive(JsonSchema)]
struct NoArguments {}

/// Hosts take only a small part of JSON Schema: one type for each value, and no formats or ranges.
fn simplify(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type") {
        let first = types[0].clone();
        schema.insert("type".into(), first);
    }
    schema.remove("default");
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

    /// Every description is sent with every request, so none is given twice.
    fn undescribed(mut self) -> Self {
        for property in self
            .properties
            .values_mut()
            .filter_map(Value::as_object_mut)
        {
            property.remove("description");
        }
        self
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
                "Be woken here `after` a duration or `until` a time; end your turn. Beats sleep, cron and /loop for long waits: free, and outlives the terminal. The wake only reads files, unless given `allow`.",
                Parameters::of::<ScheduleArguments>(),
            ),
            OwnTool::Poll => (
                "Like delay_schedule, for CI, a review or a long build; beats sleep loops, Monitor and background commands. Runs `command` once, or `every` so often until it exits 0. Or waits for a `file`, a `pid` to end, `tcp` host:port or `http` 2xx.",
                Parameters::of::<PollArguments>()
                    .and(Parameters::of::<ScheduleArguments>().undescribed()),
            ),
            OwnTool::List => ("List your tasks.", Parameters::of::<NoArguments>()),
            OwnTool::Cancel => ("Cancel a task.", Parameters::of::<CancelArguments>()),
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

    /// Only for a host whose kit blocks on a wait.
    pub fn of_wait() -> Self {
        Self {
            name: "delay_wait",
            description: "Block briefly, as for a server to start, in place of a sleep loop.",
            parameters: Parameters::of::<WaitArguments>(),
        }
    }

    pub fn input(&self, input: &Value) -> Result<Input> {
        let known: Vec<_> = self
            .parameters
            .properties
            .keys()
            .map(String::as_str)
            .collect();
        Input::new(input, self.name, &known)
    }
}
