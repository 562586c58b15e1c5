//! Keeps a secret off the disk when a shell has expanded it into a task's command, as in `curl -H "Bearer $TOKEN"`.

use std::cmp::Reverse;

use super::harmless;
use crate::{
    task::{Target, Task, environment::Environment},
    wait::{check::Check, condition::Condition, http::HttpCondition},
};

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

/// The password in a URL is a secret whatever it looks like. If no variable has it, it gets one that no child is given.
fn take_out_passwords(task: &mut Task) {
    let environment = &mut task.environment;
    let parts = task
        .plan
        .check
        .iter_mut()
        .flat_map(|check| check.condition.parts_mut());
    for (number, part) in parts.enumerate() {
        let Condition::Http(HttpCondition {
            password: Some(password),
            ..
        }) = part
        else {
            continue;
        };
        // A follow-up has its parent's marks.
        if environment
            .placeholders
            .iter()
            .any(|name| mark(name) == *password)
        {
            continue;
        }
        let holder = environment
            .secret_values
            .iter()
            .find(|(_, value)| value.to_str() == Some(password));
        let name = holder.map_or(format!("DELAY_URL_PASSWORD_{}", number + 1), |(name, _)| {
            name.clone()
        });
        if environment
            .secret_values
            .insert(name.clone(), password.as_str().into())
            .is_none()
        {
            environment.secrets.push(name.clone());
            environment.host_only.push(name.clone());
        }
        *password = mark(&name);
        environment.placeholders.push(name);
    }
}

/// Puts a mark wherever the task's texts hold one of its secrets.
pub fn take_out_secrets(task: &mut Task) {
    take_out_passwords(task);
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

/// The task's check, as it was typed.
pub fn filled_check(task: &Task, environment: &Environment) -> Option<Check> {
    let mut check = task.plan.check.clone()?;
    for text in check.condition.texts_mut() {
        *text = fill(text, environment);
    }
    Some(check)
}
