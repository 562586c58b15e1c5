//! Answers what a plugin asks. The plugin knows which turns are limited; every other rule is applied from here.

use std::{
    fmt,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use serde_json::Value;

use super::plugin::Plugin;
use crate::{
    agent::{
        action::OwnTool,
        conclusions,
        tools::{
            call,
            caller::{Caller, Reply},
            search,
        },
        turn::{Audience, Turn},
        waits,
    },
    daemon::{autostart, continuing},
    error::{Error, IoContext, Kind, Result, refuse_if},
    hosts::{
        couriers::LiveSession,
        moves,
        protocol::{
            messages::{
                AttemptEnd, FromCourier, OwnToolCall, SessionReport, SlashCommand, ToCourier,
                ToPlugin, ToolCall,
            },
            rpc,
        },
        sessions, table,
    },
    pause::{commands, commands::Agent, driver::Agents, hold, machine::Activity},
    store::{Store, stalls::Stall},
    sys::{executable, wakeup},
    task::{
        AttemptId, Session, SessionId,
        attempt::AttemptResult,
        environment::{Environment, OsText, TASK_VARIABLE},
    },
    text,
    time::clock,
};

/// Serves the plugin until the host closes the pipe.
pub fn listen(plugin: &Arc<Plugin>) {
    plugin.rpc.read(|id, request| {
        let request = request.map_err(|cause| outdated(plugin, cause));
        let Some(id) = id else {
            // Taken in at once, so that later requests see it.
            let _ = request.and_then(|request| Server(plugin).answer(request));
            return;
        };
        let plugin = Arc::clone(plugin);
        thread::spawn(move || {
            rpc::answer(
                id,
                request.and_then(|request| Server(&plugin).answer(request)),
            )
        });
    });
}

fn outdated(plugin: &Plugin, cause: impl fmt::Display) -> Error {
    let cause = text::head(&cause.to_string(), 200);
    Error::usage(format!(
        "bad request ({cause}); run `delay install {}` again",
        plugin.host.facts.name
    ))
}

fn absolute(dir: &Path) -> Result<&Path> {
    refuse_if(
        !dir.is_absolute(),
        "the host did not say which directory it is in",
    )?;
    Ok(dir)
}

struct Server<'a>(&'a Plugin);

impl Server<'_> {
    fn store(&self) -> &Store {
        &self.0.store
    }

    fn session(&self, id: SessionId) -> Session {
        self.0.host.facts.session(id)
    }

    fn live(&self, report: SessionReport) -> Result<LiveSession> {
        let session = self.session(SessionId::parse(&report.session)?);
        Ok(LiveSession {
            session,
            dir: report.dir,
            activity: Activity {
                run: report.run,
                busy: report.busy,
            },
        })
    }

    fn turn(&self, attempt: AttemptId) -> Turn<'_> {
        Turn {
            store: self.store(),
            attempt,
            is_continuation: false,
            now: clock::now(),
        }
    }

    fn answer(&self, request: ToCourier) -> Result<FromCourier> {
        let store = self.store();
        match request {
            ToCourier::Claim {
                session,
                attempt,
                audience,
            } => {
                return self.claim(&self.session(session), attempt, audience);
            }
            ToCourier::Wait {
                call,
                owner,
                seconds,
            } => {
                let slice = Duration::try_from_secs_f64(seconds)
                    .map_err(|cause| outdated(self.0, cause))?;
                return Ok(self
                    .0
                    .waits
                    .call(store, &self.caller(&call)?, &owner, &call.input, slice)?
                    .into());
            }
            ToCourier::Waits { session } => {
                return Ok(FromCourier::Waits(waits::of(
                    store,
                    &self.session(session),
                )?));
            }
            ToCourier::News { dir } => {
                return Ok(FromCourier::News(waits::news(store, absolute(&dir)?)?));
            }
            ToCourier::MayContinue { attempt } => {
                return Ok(FromCourier::Flag(self.turn(attempt).is_left_to_host()?));
            }
            ToCourier::Missed { session, attempts } => {
                return Ok(FromCourier::Missed(conclusions::missed(
                    store,
                    &self.session(session),
                    &attempts,
                )?));
            }
            ToCourier::Gate(call) => return self.gate(&call),
            ToCourier::Tool(call) => return self.tool(&call),
            ToCourier::Search { dir, input } => return self.search(&dir, &input),
            ToCourier::Pause { session, word } => return self.pause(session, &word),
            ToCourier::Setting { word } => return self.setting(&word),
            ToCourier::Slash(command) => return self.slash(&command),

            ToCourier::Sessions(reports) => self.take_sessions(reports),
            ToCourier::StopWaits { owner } => self.0.waits.stop(Some(&owner)),
            ToCourier::Stalled {
                session,
                dir,
                attempt,
                end,
            } => self.stalled(self.session(session), &dir, attempt, end)?,
            ToCourier::Replied { session } => {
                continuing::note_reply(store, &self.session(session))?
            }
            ToCourier::Arrived(report) => moves::gather(store, &self.live(report)?)?,
            ToCourier::NeededApproval {
                attempt,
                tool,
                input,
            } => self.turn(attempt).note_needed_approval(&tool, &input)?,
            ToCourier::Ended { attempt, end } => {
                store.finish_attempt(attempt, end.into(), clock::now())?
            }
            ToCourier::Continued { attempt, cause } => {
                self.turn(attempt).note_continuation(&cause)?
            }
            ToCourier::Boundary { session } => {
                let session = self.session(session);
                hold::at_boundary(store, &session, || self.0.activity(&session))?;
            }
        }
        Ok(FromCourier::Nothing)
    }

    fn take_sessions(&self, reports: Vec<SessionReport>) {
        let mut sessions: Vec<_> = reports
            .into_iter()
            .filter_map(|report| self.live(report).ok())
            .collect();
        sessions.retain(|live| self.0.host.sessions.successor(&live.session).is_none());
        self.0.set_live_sessions(sessions);
        wakeup::send();
    }

    fn gate(&self, call: &ToolCall) -> Result<FromCourier> {
        let places = table::places(self.store(), absolute(&call.dir)?);
        let turn = Turn {
            is_continuation: call.continued,
            ..self.turn(call.attempt)
        };
        Ok(turn
            .admit(&self.0.host.facts.tools, &call.tool, &call.input, &places)?
            .into())
    }

    fn claim(
        &self,
        session: &Session,
        attempt: AttemptId,
        audience: Audience,
    ) -> Result<FromCourier> {
        if let Some(task) = self.store().read(attempt.task())? {
            continuing::stand_down_if_needless(self.store(), &task)?;
        }
        Ok(FromCourier::Claim(
            self.turn(attempt).claim(session, audience)?,
        ))
    }

    /// The host's, as it gives it to the commands that an agent runs.
    fn environment(&self, session: &Session) -> Result<Environment> {
        let mut environment = table::environment(Some(session), &[])?;
        self.0.host.routing.confine(&mut environment);
        Ok(environment)
    }

    fn caller(&self, call: &OwnToolCall) -> Result<Caller> {
        let session = self.session(call.session.clone());
        Ok(Caller {
            tools: &self.0.host.facts.tools,
            environment: self.environment(&session)?,
            facts: sessions::facts(self.store(), &session)?,
            session,
            dir: absolute(&call.dir)?.into(),
            woken_by: call.attempt.map(AttemptId::task),
            consent: call.consent,
        })
    }

    fn tool(&self, call: &OwnToolCall) -> Result<FromCourier> {
        let tool = OwnTool::named(&call.tool).ok_or_else(|| outdated(self.0, "no such tool"))?;
        let caller = self.caller(call)?;
        let reply = call::call(self.store(), &caller, tool, &call.input);
        if let (
            Err(Error {
                kind: Kind::NotApproved,
                ..
            }),
            Some(attempt),
        ) = (&reply, call.attempt)
        {
            let name = format!("{}{}", caller.tools.own_prefix, call.tool);
            self.turn(attempt)
                .note_needed_approval(&name, &call.input)?;
        }
        let mut reply = reply?;
        if let Reply::Added { text, task } = &mut reply {
            // The courier then makes sure that a watcher runs.
            wakeup::send();
            for warning in self
                .0
                .host
                .routing
                .warnings(self.store(), task, &caller.session)
            {
                *text += &format!("\nTell the user: {warning}");
            }
        }
        Ok(reply.into())
    }

    fn stalled(
        &self,
        session: Session,
        dir: &Path,
        attempt: Option<AttemptId>,
        end: AttemptEnd,
    ) -> Result<()> {
        let is_refusal = end.is_refusal_to_serve();
        let reset = match end.into() {
            AttemptResult::UsageLimit { reset, .. } => Some(reset),
            _ if is_refusal => None,
            _ => return Ok(()),
        };
        let environment = self.environment(&session)?;
        let stall = Stall {
            session,
            dir: OsText::new(absolute(dir)?),
            at: clock::now(),
            reset,
        };
        continuing::note_stall(
            self.store(),
            &stall,
            attempt.map(AttemptId::task),
            environment,
        )?;
        // The host may be about to exit.
        autostart::revive_watcher(self.store())
    }

    fn search(&self, dir: &Path, input: &Value) -> Result<FromCourier> {
        let places = table::places(self.store(), absolute(dir)?);
        let may_read = |path: &Path| {
            self.0.rpc.call(&ToPlugin::MayRead {
                path: &path.to_string_lossy(),
            })
        };
        Ok(FromCourier::Text {
            text: search::run(input, dir, &places, may_read)?,
        })
    }

    fn pause(&self, session: SessionReport, word: &str) -> Result<FromCourier> {
        let LiveSession {
            session, activity, ..
        } = self.live(session)?;
        let activity = self.0.activity(&session).unwrap_or(activity);
        let agent = Agent {
            session: &session,
            activity: &activity,
            pausing: self.0.host.pausing,
        };
        let report = commands::act(self.store(), &agent, word.parse()?, None)?;
        let text = match &report.warning {
            Some(warning) => format!("{report}\n{warning}"),
            None => report.to_string(),
        };
        Ok(FromCourier::Pause { report, text })
    }

    fn setting(&self, word: &str) -> Result<FromCourier> {
        let host = self.0.host;
        if let Some(pausing) = host.pausing
            && !word.is_empty()
        {
            pausing.set_default_mode(&host.facts.home(), word.parse()?)?;
        }
        let (mode, fault) = commands::default_mode(host.pausing, &host.facts.home());
        Ok(FromCourier::Setting {
            mode,
            warning: fault.map(|error| error.message),
        })
    }

    /// What the user has typed is theirs even if the host was started from an agent's shell.
    fn slash(&self, slash: &SlashCommand) -> Result<FromCourier> {
        let facts = self.0.host.facts;
        let mut command = Command::new(executable::lasting_path()?);
        command.args([
            "slash",
            facts.name,
            slash.session.as_str(),
            "--",
            &slash.line,
        ]);
        for name in table::inherited_variables() {
            command.env_remove(name);
        }
        if !slash.typed {
            command.env(facts.session_variable, slash.session.as_str());
        }
        if let Some(zone) = &slash.zone {
            command.env("TZ", zone);
        }
        command
            .env_remove(TASK_VARIABLE)
            .current_dir(absolute(&slash.dir)?)
            .stdin(Stdio::null());
        let ran = command.output().doing("run delay")?;
        let said = [ran.stdout, ran.stderr].concat();
        Ok(FromCourier::Slash {
            ok: ran.status.success(),
            text: String::from_utf8_lossy(&said).trim().into(),
        })
    }
}
