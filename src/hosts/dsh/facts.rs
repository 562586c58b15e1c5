//! What there is to know about DSH without asking it.

use crate::{
    agent::action::{Effect, ToolTable},
    hosts::facts::Facts,
};

pub static FACTS: Facts = Facts {
    name: "dsh",
    aliases: &["deepseek", "deepseek-harness"],
    title: "DSH",
    plugin_word: "plugin",
    tested_version: "0.2.1-rc.2",
    home_variable: "DSH_HOME",
    default_home: ".dsh",
    session_variable: "DSH_SESSION_ID",
    shell_variable: "DSH_SHELL",
    run_variables: &[
        "DSH_SESSION_ID",
        "DSH_PROFILE",
        "DSH_PROFILE_DIR",
        "DSH_WEB_URL",
        "DSH_SHELL",
        "DSH_PERMISSION_MODE",
    ],
    dependents: &[],
    id_prefix: "session-",
    has_projects: false,
    tools: TOOLS,
    settings: |_| vec![FACTS.home()],
    is_setting: |_| false,
};

const TOOLS: ToolTable = ToolTable {
    tools: &[
        ("read", Effect::Read("file_path")),
        ("read_image", Effect::Read("file_path")),
        (
            "glob",
            Effect::Search {
                folder: "path",
                glob: "pattern",
            },
        ),
        (
            "grep",
            Effect::Search {
                folder: "path",
                glob: "include",
            },
        ),
        (
            "bash",
            Effect::Run {
                command: "command",
                remarks: &["description", "timeoutMs", "justification"],
            },
        ),
        ("write", Effect::Write("file_path")),
        ("edit", Effect::Write("file_path")),
        ("web_fetch", Effect::Network),
        ("web_search", Effect::Network),
        ("skill", Effect::Housekeeping),
        ("todo_write", Effect::Housekeeping),
        ("job_list", Effect::Housekeeping),
        ("job_output", Effect::Housekeeping),
        ("job_kill", Effect::Housekeeping),
        ("list_agents", Effect::Housekeeping),
        ("get_goal", Effect::Housekeeping),
        ("schedule_list", Effect::Housekeeping),
        ("subagent", Effect::Outlive),
        ("subagent_fork", Effect::Outlive),
        ("workflow", Effect::Outlive),
        ("send_message", Effect::Outlive),
        ("create_goal", Effect::Outlive),
        ("update_goal", Effect::Outlive),
        ("schedule_create", Effect::Outlive),
        ("schedule_update", Effect::Outlive),
        ("run_code", Effect::Outlive),
        ("working_directory", Effect::Outlive),
    ],
    escapes: &["run_in_background", "sandbox_permissions"],
    own_prefix: "",
    search: "grep or glob",
};
