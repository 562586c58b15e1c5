//! Keeps a secret off the disk when a shell has expanded it into a task's command, as in `curl -H "Bearer $TOKEN"`.

use std::cmp::Reverse;

use super::harmless;
use crate::task::{Target, Task, environment::Environment};

/// Stands in a stored text for the variable's value.
fn mark(name: &str) -> String {
    format!("‹${name}›")
}

/// Every text of the task's own that is run or shown.
fn texts(task: &mut Task) -> Vec<&mut String> {
    let mut texts: Vec<_> = task.context.texts_mut().collect();
    if let Some(check) = &mut task.plan.check {
        texts.extend(check.condition.texts_mut());
    }
    if let Target::Exec(command) = &mut task.target {
        texts.push(command);
    }
    texts
}

/// Puts a mark wherever the task's texts hold one of its secrets.
pub fn take_out_secrets(task: &mut Task) {
    let mut secrets = Vec::new();
    for (name, value) in &task.environment.secret_values {
        if let Some(value) = value
            .to_str()
            .filter(|value| harmless::is_unmistakable(name, value))
        {
            secrets.push((name.clone(), value.to_owned()));
        }
    }
    secrets.sort_by_key(|(_, value)| Reverse(value.len()));
    for (name, value) in secrets {
        let mut is_quoted = false;
        for text in texts(task).into_iter().filter(|text| text.contains(&value)) {
            *text = text.replace(&value, &mark(&name));
            is_quoted = true;
        }
        if is_quoted {
            task.environment.placeholders.push(name);
        }
    }
}

/// `text` with the secrets of `environment` back in place. It must never be stored.
pub fn fill(text: &str, environment: &Environment) -> String {
    let mut text = text.to_owned();
    for name in &environment.placeholders {
        if let Some(value) = environment.get(name) {
            text = text.replace(&mark(name), &value.to_string_lossy());
        }
    }
    text
}
