//! A host with one session and no model, for the rules that all hosts share. The test plays the agent.
//!
//! It runs a real courier, passes for DSH, and answers the courier's requests from a thread, as a sound plugin would.
//! To answer late or wrongly, use `Plugin`.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use delay::agent::gate::Decision;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    World,
    courier::{Courier, Input},
    until,
};

const SESSION: &str = "main";

pub struct FakeHost {
    courier: Courier,
    state: Arc<Mutex<State>>,
    pub world: World,
}

/// A woken turn.
pub struct Turn<'a> {
    host: &'a FakeHost,
    attempt: String,
    /// What the model would be shown.
    pub message: String,
}

/// A call to the courier that may not have its answer yet.
pub struct Pending<'a> {
    host: &'a FakeHost,
    id: u64,
}

/// A result, or an error's message.
pub type Answer<T> = Result<T, String>;

#[derive(Default)]
struct State {
    last_id: u64,
    answers: HashMap<u64, Answer<Value>>,
    /// The attempts that no turn has taken yet.
    queue: VecDeque<String>,
    /// By attempt, as `attemptStatus` is answered.
    stages: HashMap<String, Value>,
    withdrawn: HashSet<String>,
    /// How many turns have begun. It names the present run.
    runs: u32,
    has_lost_courier: bool,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "camelCase")]
enum Request {
    Open {},
    Wake { attempt: String },
    AttemptStatus { attempt: String },
    Withdraw { attempt: String },
}

#[derive(Deserialize)]
struct GateAnswer {
    allowed: bool,
    granted: bool,
    reason: Option<String>,
    stop: bool,
}

impl State {
    fn take_in(&mut self, message: &Value, courier: &Input) {
        let Some(id) = message["id"].as_u64() else {
            return;
        };
        if message["method"].is_null() {
            let answer = match message["error"]["message"].as_str() {
                Some(error) => Err(error.into()),
                None => Ok(message["result"].clone()),
            };
            self.answers.insert(id, answer);
            return;
        }
        courier.send(&match Request::deserialize(message) {
            Ok(request) => json!({ "id": id, "result": self.serve(request) }),
            Err(cause) => json!({ "id": id, "error": { "message": cause.to_string() } }),
        });
    }

    fn serve(&mut self, request: Request) -> Value {
        match request {
            Request::Open {} => {}
            Request::Wake { attempt } => {
                self.queue.push_back(attempt.clone());
                self.stages.insert(attempt, json!({ "stage": "queued" }));
            }
            Request::AttemptStatus { attempt } => return self.stages[&attempt].clone(),
            Request::Withdraw { attempt } => {
                self.queue.retain(|queued| *queued != attempt);
                self.withdrawn.insert(attempt);
            }
        }
        Value::Null
    }
}

impl FakeHost {
    /// Its session is open and idle.
    pub fn start() -> Self {
        let world = World::new()
            .with("DELAY_MIN_INTERVAL", "10ms")
            .with_sessions(&[SESSION]);
        let (courier, messages) = Courier::start(&world);
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let input = courier.input.clone();
        thread::spawn(move || {
            for message in messages {
                shared.lock().unwrap().take_in(&message, &input);
            }
            shared.lock().unwrap().has_lost_courier = true;
        });
        let host = Self {
            courier,
            state,
            world,
        };
        host.end_work();
        host
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Waits for something from the courier, and fails at once if that has ended.
    #[track_caller]
    fn awaits<T>(&self, what: &str, look: impl Fn(&mut State) -> Option<T>) -> T {
        until(what, || {
            let has_lost_courier = self.state().has_lost_courier;
            assert!(!has_lost_courier, "the courier ended before {what}");
            look(&mut self.state())
        })
    }

    pub fn ask(&self, method: &str, mut params: Value) -> Pending<'_> {
        params["session"] = json!(SESSION);
        params["dir"] = json!(self.world.dir);
        let id = {
            let mut state = self.state();
            state.last_id += 1;
            state.last_id
        };
        let request = json!({ "id": id, "method": method, "params": params });
        self.courier.input.send(&request);
        Pending { host: self, id }
    }

    fn report(&self, mut session: Value) {
        session["session"] = json!(SESSION);
        session["dir"] = json!(self.world.dir);
        session["run"] = json!(self.state().runs.to_string());
        let report = json!({ "method": "sessions", "params": [session] });
        self.courier.input.send(&report);
    }

    /// Begins a turn, as the user would.
    #[track_caller]
    pub fn begin_work(&self) {
        self.state().runs += 1;
        self.report(json!({ "busy": true }));
        self.enters("running");
    }

    #[track_caller]
    pub fn end_work(&self) {
        self.report(json!({ "busy": false }));
        self.enters("idle");
    }

    /// Waits for a phase, and returns the session's status.
    #[track_caller]
    pub fn enters(&self, phase: &str) -> Value {
        let status = format!("pause status --json --host dsh --session {SESSION}");
        until(&format!("the session is {phase}"), || {
            let ran = self.world.delay(&status);
            let status = (ran.code == 0).then(|| ran.json())?;
            (status["phase"] == phase).then_some(status)
        })
    }

    /// Asks to go on to the next model request. A pause holds back the answer.
    pub fn boundary(&self) -> Pending<'_> {
        self.ask("boundary", json!({}))
    }

    /// Adds a task for the session.
    #[track_caller]
    pub fn task(&self, when: &str) -> String {
        self.world
            .add(&format!("--host dsh --session {SESSION} {when}"))
    }

    /// The same, fired as soon as it has its grant.
    #[track_caller]
    pub fn granted(&self, grant: &str) -> String {
        let id = self.task("1h");
        self.world.delay(&format!("grant {id} {grant}")).exits(0);
        self.world.delay(&format!("fire {id}")).exits(0);
        id
    }

    /// Calls one of `delay`'s tools in a user's turn, with settings that allow everything.
    #[track_caller]
    pub fn tool(&self, tool: &str, input: Value) -> Answer<String> {
        self.call_tool(json!({ "tool": tool, "input": input, "approved": true }))
    }

    #[track_caller]
    fn call_tool(&self, call: Value) -> Answer<String> {
        let result = self.ask("tool", call).answer()?;
        Ok(result["text"].as_str().unwrap().into())
    }

    /// How many wakes the courier has sent.
    pub fn wakes(&self) -> usize {
        self.state().stages.len()
    }

    /// Waits for the next wake, and begins its turn.
    #[track_caller]
    pub fn next_turn(&self) -> Turn<'_> {
        let attempt = self.awaits("a wake is queued", |state| state.queue.pop_front());
        self.begin_work();
        let claim = self.ask("claim", json!({ "attempt": attempt }));
        let claim = claim.answer().unwrap();
        let Some(message) = claim["text"].as_str() else {
            panic!("the wake was turned away: {claim}")
        };
        self.state()
            .stages
            .insert(attempt.clone(), json!({ "stage": "running" }));
        Turn {
            host: self,
            attempt,
            message: message.into(),
        }
    }
}

impl Pending<'_> {
    pub fn is_answered(&self) -> bool {
        self.host.state().answers.contains_key(&self.id)
    }

    #[track_caller]
    pub fn answer(self) -> Answer<Value> {
        self.host
            .awaits("a call is answered", |state| state.answers.remove(&self.id))
    }
}

impl Turn<'_> {
    /// The line of data in its message.
    pub fn event(&self) -> Value {
        super::rig::event_in(&self.message)
    }

    /// Puts a call to the gate. Nothing is run.
    #[track_caller]
    pub fn gate(&self, tool: &str, input: Value) -> Decision {
        let call = json!({ "attempt": self.attempt, "tool": tool, "input": input });
        let answer = self.host.ask("gate", call).answer().unwrap();
        let answer = GateAnswer::deserialize(answer).unwrap();
        match answer {
            GateAnswer { allowed: true, .. } if answer.granted => Decision::Granted,
            GateAnswer { allowed: true, .. } => Decision::Free,
            GateAnswer { stop: true, .. } => Decision::Over(answer.reason.unwrap()),
            GateAnswer { .. } => Decision::Denied(answer.reason.unwrap()),
        }
    }

    #[track_caller]
    pub fn shell(&self, command: &str) -> Decision {
        self.gate("bash", json!({ "command": command }))
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> Decision {
        self.gate("read", json!({ "file_path": file }))
    }

    #[track_caller]
    pub fn write(&self, file: &str) -> Decision {
        self.gate("write", json!({ "file_path": file }))
    }

    /// Calls one of `delay`'s tools, without asking the gate.
    #[track_caller]
    pub fn tool(&self, tool: &str, input: Value) -> Answer<String> {
        self.host
            .call_tool(json!({ "attempt": self.attempt, "tool": tool, "input": input }))
    }

    #[track_caller]
    pub fn follow_up(&self, after: &str) -> Answer<String> {
        self.tool("delay_schedule", with_context(json!({ "after": after })))
    }

    /// Waits until the courier tells the host to stop this turn.
    #[track_caller]
    pub fn awaits_withdrawal(&self) {
        self.host.awaits("the wake is withdrawn", |state| {
            state.withdrawn.contains(&self.attempt).then_some(())
        });
    }

    #[track_caller]
    pub fn complete(self, reply: &str) {
        self.end(json!({ "end": "completed", "text": reply }));
    }

    /// Ends it as if the model had answered with this HTTP status.
    #[track_caller]
    pub fn fail(self, status: u16) {
        self.end(json!({ "end": "model_error", "text": "no", "status": status }));
    }

    #[track_caller]
    fn end(self, mut stage: Value) {
        stage["stage"] = json!("ended");
        self.host.end_work();
        self.host.state().stages.insert(self.attempt, stage);
    }
}

/// Adds what `delay_schedule` and `delay_poll` always need.
pub fn with_context(mut input: Value) -> Value {
    input["observed"] = json!("it is building");
    input["reason"] = json!("too early");
    input["recheck"] = json!("the build");
    input
}

/// Why the call was denied, in a turn that may go on.
#[track_caller]
pub fn denial(decision: Decision) -> String {
    match decision {
        Decision::Denied(reason) => reason,
        other => panic!("expected a denial, not {other:?}"),
    }
}
