//! Stands where a host's plugin would, and speaks the courier protocol by hand, to do what no real plugin does on demand.

use std::{sync::mpsc::Receiver, time::Instant};

use serde_json::{Value, json};

use super::{PATIENCE, World, courier::Courier};

pub struct Plugin {
    courier: Courier,
    messages: Receiver<Value>,
}

impl Plugin {
    /// Starts a courier for DSH, and tells it that these sessions are open and at work.
    pub fn start(world: &World, sessions: &[&str]) -> Self {
        let (courier, messages) = Courier::start(world);
        let mut plugin = Self { courier, messages };
        let open: Vec<_> = sessions
            .iter()
            .map(|id| json!({ "session": id, "dir": world.dir, "run": "r", "busy": true }))
            .collect();
        plugin.send(&json!({ "method": "sessions", "params": open }));
        super::until("the sessions are live", || {
            world.delay("pause status").out.contains(sessions[0])
        });
        plugin
    }

    pub fn send(&mut self, message: &Value) {
        self.courier.input.send(message);
    }

    /// The next message that fits. Meanwhile it lets every wake in and keeps it going; other requests get no answer.
    #[track_caller]
    fn next(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let message = self
                .messages
                .recv_timeout(left)
                .expect("the courier sends the awaited message");
            if fits(&message) {
                return message;
            }
            match message["method"].as_str() {
                Some("open" | "withdraw") => self.answer(&message, json!(null)),
                Some("attemptStatus") => self.answer(&message, json!({ "stage": "running" })),
                _ => {}
            }
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send(&json!({ "id": request["id"], "result": result }));
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({ "id": 0, "method": method, "params": params }));
        let answer = self.next(|message| message["method"].is_null());
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].clone()
    }

    /// Takes the next wake into its session, and returns what a call of its turn must say.
    #[track_caller]
    pub fn claim(&mut self, world: &World) -> Value {
        let wake = self.request("wake");
        self.answer(&wake, json!(null));
        let turn = json!({ "session": wake["params"]["session"], "attempt": wake["params"]["attempt"], "dir": world.dir });
        assert!(self.call("claim", turn.clone())["text"].is_string());
        turn
    }

    /// Ends the running wake in this way.
    #[track_caller]
    pub fn end(&mut self, end: &str) {
        let attempt_status = self.request("attemptStatus");
        self.answer(
            &attempt_status,
            json!({ "stage": "ended", "end": end, "text": "by the test" }),
        );
    }
}
