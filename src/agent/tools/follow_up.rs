//! The one task that a woken turn may set: it runs what was approved for its chain, and nothing else.

use std::time::Duration;

use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::Store,
    task::{Task, new::NewTask},
    time::{
        clock::{HOUR, MINUTE},
        duration,
    },
    wait::{check::Check, condition::Condition, request, schedule::Schedule},
};

/// What the user has approved for the chain.
fn approved(parent: &Task) -> Option<Condition> {
    parent.plan.condition()?.for_follow_up()
}

/// Whether `new` checks nothing that needs approval, or just what its parent did.
pub fn fits(new: &NewTask, parent: &Task) -> bool {
    let wanted = new
        .planned
        .plan
        .condition()
        .filter(|wanted| wanted.reaches_out());
    wanted.is_none_or(|wanted| {
        approved(parent).is_some_and(|approved| approved.describe() == wanted.describe())
    })
}

pub fn add(store: &Store, mut new: NewTask, parent: Task) -> Result<Task> {
    if !fits(&new, &parent) {
        return Err(Error::new(
            Kind::NotApproved,
            match approved(&parent) {
                Some(condition) => {
                    format!("a woken turn may poll only with its chain's approved check: {}", condition.describe())
                }
                None => {
                    "this chain has no approved check, so a woken turn can only set a follow-up with delay_schedule"
                        .into()
                }
            },
        ));
    }
    let shortest = request::min_interval(None)?.unwrap_or(MINUTE);
    let plan = &mut new.planned.plan;
    if let Some(check) = &mut plan.check {
        plan.schedule.first = plan.schedule.first.max(shortest);
        if check.condition.reaches_out() {
            hold_to_approved(
                &mut plan.schedule,
                &store.chain(&parent)?[0].plan.schedule,
                shortest,
            )?;
        }
        // A description leaves out a password, which only the parent's vault has.
        if let Some(approved) = approved(&parent)
            .filter(|approved| check.condition.reaches_out() && approved.command().is_none())
        {
            check.condition = approved;
        }
    } else if plan.schedule.first < shortest {
        let message = format!(
            "a follow-up must be at least {} away",
            duration::exact(shortest)
        );
        return Err(Error::new(Kind::IntervalTooShort, message));
    } else if let Some(check) = &parent.plan.check
        && let Some(condition) = check.condition.for_follow_up()
    {
        plan.check = Some(Check {
            condition,
            timeout: check.timeout,
        });
    }
    new.dir = parent.dir.as_path().into();
    new.expires = parent.expires;
    new.environment = parent.environment;
    new.grant = None;
    store.follow_up(parent.id, &new)
}

/// The user saw the first task's rhythm and length.
fn hold_to_approved(wanted: &mut Schedule, approved: &Schedule, shortest: Duration) -> Result<()> {
    let Some(poll) = &mut wanted.poll else {
        return Ok(());
    };
    let least_gap = approved
        .poll
        .as_ref()
        .map_or(shortest, |poll| poll.every.min(shortest));
    poll.every = poll.every.max(least_gap);
    poll.max_interval = poll.max_interval.max(least_gap);
    let length = |schedule: &Schedule| schedule.last_due(&schedule.begin());
    let longest = length(approved).max(HOUR);
    refuse_if(
        length(wanted) > longest,
        format_args!(
            "a follow-up may poll for {}, and no longer",
            duration::exact(longest)
        ),
    )
}
