//! `delay grant ID`.

use clap::Args;
use serde::Serialize;

use super::{
    exit::Exit,
    grant_flags::{
        GrantFlags, {self},
    },
    out::Format,
};
use crate::{
    agent::granting,
    store::Store,
    task::{TaskId, grant::Grant},
    time::clock,
};

#[derive(Args)]
#[command(
    after_help = "Example:\n  delay grant ID --allow 'bash(gh pr merge *)' --allow 'edit(src/**)'"
)]
pub struct GrantCommand {
    /// The task's id, or a unique start of it
    id: String,
    /// Take the grant back, in the middle of a turn too
    #[arg(long, conflicts_with_all = ["allow", "max_calls", "valid"])]
    revoke: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: GrantFlags,
}

#[derive(Serialize)]
struct Granted<'a> {
    id: TaskId,
    grant: &'a Grant,
}

impl GrantCommand {
    pub fn run(&self, store: &Store) -> Exit {
        grant_flags::refuse_unless_user("grant")?;
        // A chain has one grant, so any of its ids will do.
        let task = store.latest(store.find(&self.id, &[])?)?;
        let id = task.id;
        if self.revoke {
            let grant = granting::revoke(store, id)?;
            return self.format.report(
                &Granted { id, grant: &grant },
                &format!("{id} is reassess-only again"),
            );
        }
        let grant = granting::give(
            store,
            id,
            &self.flags.resolve(&task.target, task.work_dir())?,
        )?;
        self.format.report(
            &Granted { id, grant: &grant },
            &format!("{id} may use {}", grant.describe(clock::now())),
        )
    }
}
