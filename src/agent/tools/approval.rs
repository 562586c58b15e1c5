//! The one question that the user is asked when an agent sets a task.

use std::{env, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Kind, Result},
    store::Store,
    task::grant::{Grant, Terms},
    text,
    time::{clock, clock::Time, duration},
};

const APPROVE_VARIABLE: &str = "DELAY_APPROVE";

/// What came of the question.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Decline,
    Accept,
    /// The wait and its check, with no grant.
    WaitAlone,
    /// Accept, and never ask about this check in this folder again.
    Always,
    /// Nobody could be asked.
    Nobody,
}

#[derive(Serialize)]
pub struct Question {
    question: String,
    /// The check, if that is a command which needs approval. The host may know that it would run it unasked.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    /// The first is the safe one, for a host that preselects it.
    options: Vec<Offer>,
}

#[derive(Serialize)]
struct Offer {
    label: &'static str,
    choice: Choice,
}

/// What the host knows of a call. The model chooses none of it.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Consent {
    /// The host would run the call's command unasked and unconfined.
    pub approved: bool,
    pub choice: Option<Choice>,
}

/// What a call wants the user's word for.
pub struct Wish<'a> {
    pub dir: &'a Path,
    /// All that would be run or looked at, in words.
    pub check: Option<String>,
    /// The check as a shell line, if it is one command and nothing more.
    pub command: Option<String>,
    pub timing: String,
    pub grant: Option<Grant>,
}

pub enum Verdict {
    Ask(Question),
    Whole,
    /// With why there is no grant.
    WithoutGrant(&'static str),
}

/// Whether the user has approved every check beforehand, for runs that nobody attends.
fn are_checks_approved() -> Result<bool> {
    let Ok(value) = env::var(APPROVE_VARIABLE) else {
        return Ok(false);
    };
    match text::pasted(&value).to_lowercase().as_str() {
        "" => Ok(false),
        "checks" => Ok(true),
        other => Err(Error::usage(format!(
            "{APPROVE_VARIABLE} is {:?}, but its only value is checks; nothing was stored",
            text::head(other, 40)
        ))),
    }
}

/// Each line of a text that has several is marked, so that none can pass for the question's own.
fn shown(text: &str) -> String {
    if !text.contains('\n') {
        return text::one_line(text).into_owned();
    }
    text.split('\n')
        .map(|line| format!("\n    > {}", text::one_line(line)))
        .collect()
}

/// The dialog may be read in another time zone.
fn moment(time: Time) -> String {
    format!(
        "{} ({})",
        clock::local(time),
        clock::relative(time, clock::now())
    )
}

/// When a wait looks, in words that follow "run this".
pub fn timing(every: Option<Duration>, first: Time, last: Time) -> String {
    match every {
        Some(every) => format!("every {} until {}", duration::exact(every), moment(last)),
        None if first < last => format!("as often as needed until {}", moment(last)),
        None => format!("once, at {}", moment(last)),
    }
}

impl Wish<'_> {
    pub fn decide(&self, store: &Store, consent: Consent) -> Result<Verdict> {
        let unapproved = match &self.check {
            Some(check)
                if !consent.approved
                    && !are_checks_approved()?
                    && !store.is_approved(self.dir, check) =>
            {
                Some(check)
            }
            _ => None,
        };
        if unapproved.is_none() && self.grant.is_none() {
            return Ok(Verdict::Whole);
        }
        match consent.choice {
            None => Ok(Verdict::Ask(self.question(unapproved))),
            Some(Choice::Decline) => Err(Error::new(
                Kind::NotApproved,
                "the user declined, so nothing was stored",
            )),
            Some(Choice::Nobody) if unapproved.is_some() => Err(Error::new(
                Kind::NotApproved,
                format!(
                    "the check needs the user's approval, and nobody could be asked, so nothing was stored. An unattended run needs {APPROVE_VARIABLE}=checks"
                ),
            )),
            Some(Choice::Nobody) => Ok(Verdict::WithoutGrant(
                "Nobody could be asked, so nothing was allowed.",
            )),
            Some(Choice::WaitAlone) => Ok(Verdict::WithoutGrant(
                "The user accepted the wait alone, and allowed nothing more.",
            )),
            Some(Choice::Accept) => Ok(Verdict::Whole),
            Some(Choice::Always) => {
                if let Some(check) = unapproved {
                    store.approve(self.dir, check)?;
                }
                Ok(Verdict::Whole)
            }
        }
    }

    fn question(&self, unapproved: Option<&String>) -> Question {
        let timing = &self.timing;
        let mut lines = vec![match &self.check {
            Some(check) => {
                format!(
                    "delay will check this {timing}, unattended and outside the sandbox, in follow-ups too: {}",
                    shown(check)
                )
            }
            None => format!("delay will look {timing}, and then wake the agent."),
        }];
        match self.grant.as_ref().map(|grant| &grant.terms) {
            None => {}
            Some(Terms::Session { .. }) => {
                lines.push("Once woken, the agent may do all that this session's permissions allow, unattended, with no limit on calls or time.".into());
            }
            Some(Terms::Rules {
                allow,
                max_calls,
                until,
            }) => {
                let calls = text::count(*max_calls, "call");
                lines.push(format!(
                    "Once woken, the agent may make {calls} of these, unattended, until {}:",
                    moment(*until)
                ));
                lines.extend(
                    allow
                        .iter()
                        .map(|rule| format!("  • {}", shown(&rule.to_string()))),
                );
            }
        }
        lines.push("Allow that?".into());
        let mut options = vec![
            Offer {
                label: "No",
                choice: Choice::Decline,
            },
            Offer {
                label: "Yes",
                choice: Choice::Accept,
            },
        ];
        if self.grant.is_some() {
            options.push(Offer {
                label: "Only the wait: the agent may just read",
                choice: Choice::WaitAlone,
            });
        }
        if unapproved.is_some() {
            options.push(Offer {
                label: "Yes, and always allow this check here",
                choice: Choice::Always,
            });
        }
        Question {
            question: lines.join("\n"),
            command: unapproved.and(self.command.clone()),
            options,
        }
    }
}
