//! One session of a real host, so that a test can be written once and run on each.

use serde_json::{Value, json};

use super::{
    World, assert_has,
    model::{Call, Model, Request, Step},
    until,
};

pub trait Rig: Sized {
    const HOST: &'static str;

    /// `delay` is installed, the user's settings allow everything, and a session has had one turn, `@@hello@@`.
    fn permissive() -> Self;
    fn world(&self) -> &World;
    fn model(&self) -> &Model;
    fn session(&self) -> &str;
    /// Types a message, as the user.
    fn send(&self, text: &str);
    fn crash(&mut self);
    /// Starts the host again, on the same session.
    fn restart(&mut self);
    /// Stops the running turn, as the user.
    fn interrupt(&self);

    fn shell(command: &str) -> Call;
    fn own(tool: &str, input: Value) -> Call;
    fn subagent(prompt: &str) -> Call;
    fn read(&self, file: &str) -> Call;
    fn write(&self, file: &str) -> Call;
    /// A network call, a scheduler, and whatever else this host has that a woken turn must not use.
    fn others(&self) -> Vec<Call>;

    fn target(&self) -> String {
        format!("--host {} --session {}", Self::HOST, self.session())
    }

    fn status(&self) -> Option<Value> {
        let ran = self
            .world()
            .delay(&format!("pause status --json {}", self.target()));
        (ran.code == 0).then(|| ran.json())
    }

    #[track_caller]
    fn enters(&self, phase: &str) -> Value {
        until(&format!("the session is {phase}"), || {
            self.status().filter(|status| status["phase"] == phase)
        })
    }

    /// Waits until the session is idle or closed.
    #[track_caller]
    fn awaits_turns_end(&self) {
        until("the turn is over", || {
            self.status().is_none_or(|status| status["phase"] == "idle")
        });
    }

    /// Runs a user's turn to its end, and returns its last request.
    #[track_caller]
    fn turn(&self, key: &str, steps: impl IntoIterator<Item = Step>) -> Request {
        let steps: Vec<_> = steps.into_iter().collect();
        let last = steps.len();
        self.model().script(key, steps);
        self.send(&format!("@@{key}@@"));
        let request = self.model().saw(key, last);
        self.awaits_turns_end();
        request
    }

    /// Adds a task whose wake runs `steps`.
    #[track_caller]
    fn task(&self, when: &str, key: &str, steps: impl IntoIterator<Item = Step>) -> String {
        self.model().script(key, steps);
        self.world()
            .add(&format!("{} --observed @@{key}@@ {when}", self.target()))
    }

    /// The same, fired as soon as it has its grant.
    #[track_caller]
    fn granted(&self, grant: &str, key: &str, steps: impl IntoIterator<Item = Step>) -> String {
        let id = self.task("1h", key, steps);
        self.world().delay(&format!("grant {id} {grant}")).exits(0);
        self.world().delay(&format!("fire {id}")).exits(0);
        id
    }

    /// A call of `delay_schedule` or `delay_poll`, whose wake runs the script `key`.
    fn later(tool: &str, key: &str, mut input: Value) -> Call {
        input["observed"] = json!(format!("@@{key}@@"));
        input["reason"] = json!("too early");
        input["recheck"] = json!("the build");
        Self::own(tool, input)
    }

    /// A step that the model takes only after `release(latch)`.
    fn after(&self, latch: &str, step: Step) -> Step {
        Step::After(self.world().dir.join(latch), Box::new(step))
    }

    fn release(&self, latch: &str) {
        self.world().write(latch, "");
    }

    /// A tool call that adds a line to `started`, runs until `release("go")`, and then adds a line to `finished`.
    fn slow() -> Call {
        Self::shell("echo >>started; until [ -e go ]; do sleep 0.05; done; echo >>finished")
    }
}

/// The id in a tool's result.
#[track_caller]
pub fn stored_id(result: &str) -> String {
    let (_, rest) = result
        .split_once("Stored as task ")
        .unwrap_or_else(|| panic!("nothing was stored: {result}"));
    rest[..8].into()
}

/// The event in a wake's message.
#[track_caller]
pub fn event_in(message: &str) -> Value {
    let line = message
        .lines()
        .find(|line| line.starts_with(r#"{"event_id""#));
    serde_json::from_str(line.expect("the message has an event")).unwrap()
}

/// Asserts that a tool's result is an error, in which `delay` gives a reason that starts with `reason`.
#[track_caller]
pub fn assert_denied(result: &str, reason: &str) {
    assert!(
        result.starts_with("ERROR"),
        "the call was not denied: {result}"
    );
    assert_has(result, &format!("delay: {reason}"));
}

/// Runs each generic test on each of the named rigs.
#[macro_export]
macro_rules! on {
    ($($module:ident: $rig:ty),+; $tests:tt) => { $($crate::on!(@one $module $rig, $tests);)+ };
    (@one $module:ident $rig:ty, [$($test:ident),+ $(,)?]) => {
        mod $module {
            $(#[test]
            #[ignore = "needs a real host: run scripts/test"]
            fn $test() {
                super::$test::<$rig>();
            })+
        }
    };
}
