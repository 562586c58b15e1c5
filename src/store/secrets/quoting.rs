//! Keeps a secret off the disk when a shell has expanded it into a task's command, as in `curl -H "Bearer $TOKEN"`.

use super::harmless;
use crate::task::{Target, Task, environment::Environment};

/// Stands in a stored text for the variable's value.
fn mark(name: &str) -> String {
    format!("‹${name}›")
}

impl Task {
    /// Every text of its own that is run or shown.
    fn texts(&mut self) -> Vec<&mut String> {
        let context = &mut self.context;
        let notes = [
            &mut context.action,
            &mut context.observed,
            &mut context.reason,
            &mut context.recheck,
        ];
        let mut texts: Vec<_> = notes.into_iter().flatten().collect();
        if let Some(check) = &mut self.plan.check {
            texts.extend(&mut check.command);
            texts.extend(check.prompt.as_mut().map(|prompt| &mut prompt.judge));
        }
        if let Target::Exec(command) = &mut self.target {
            texts.push(command);
        }
        texts
    }

    /// Puts a mark wherever its texts hold one of its secrets.
    pub fn take_out_secrets(&mut self) {
        let Some(mut environment) = self.environment.take() else {
            return;
        };
        let values = environment
            .withheld
            .iter()
            .filter_map(|(name, value)| Some((name, value.to_str()?)));
        let mut values: Vec<_> = values
            .filter(|(name, value)| harmless::is_unmistakable(name, value))
            .collect();
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        for (name, value) in values {
            let mut holders = self.texts();
            holders.retain(|text| text.contains(value));
            if !holders.is_empty() {
                environment.quoted.push(name.clone());
            }
            for text in holders {
                *text = text.replace(value, &mark(name));
            }
        }
        self.environment = Some(environment);
    }

    /// A copy to run commands from, with the secrets of `environment` back in place. It must never be stored.
    pub fn with_secrets(&self, environment: &Environment) -> Self {
        let mut task = self.clone();
        for name in &environment.quoted {
            let Some(value) = environment.get(name) else {
                continue;
            };
            for text in task.texts() {
                *text = text.replace(&mark(name), &value.to_string_lossy());
            }
        }
        task
    }
}
