//! Calls in both directions between the courier and the plugin, as JSON lines on stdio.
//!
//! A request is `{id, method, params}`, and its answer `{id, result}` or `{id, error: {code, message}}`.
//! A notice is a request with no id.

use std::{
    collections::HashMap,
    io,
    io::{BufRead, Write},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::error::{Error, Kind, Result};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<u64>,
    pub method: Option<String>,
    #[serde(default)]
    pub params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

#[derive(Default)]
pub struct Rpc {
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, mpsc::Sender<Message>>>,
}

fn write(message: &Value) {
    // If the host has gone, the reader finds out and ends the courier.
    let _ = io::stdout()
        .lock()
        .write_all(format!("{message}\n").as_bytes());
}

pub fn notify(method: &str, params: Value) {
    write(&json!({ "method": method, "params": params }));
}

pub fn answer(id: u64, result: Result<Value>) {
    write(&match result {
        Ok(result) => json!({ "id": id, "result": result }),
        Err(error) => {
            json!({ "id": id, "error": error })
        }
    });
}

impl Rpc {
    fn waiter(&self, id: u64) -> Option<mpsc::Sender<Message>> {
        self.waiting.lock().expect("no holder panics").remove(&id)
    }

    pub fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(
                Kind::Plugin,
                format!("the plugin failed at {method}: {cause}"),
            )
        };
        let (id, (sender, receiver)) = (
            self.last_id.fetch_add(1, Ordering::Relaxed),
            mpsc::channel(),
        );
        self.waiting
            .lock()
            .expect("no holder panics")
            .insert(id, sender);
        write(&json!({ "id": id, "method": method, "params": params }));
        let answer = receiver
            .recv_timeout(PATIENCE)
            .inspect_err(|_| drop(self.waiter(id)))
            .map_err(|cause| failed(&cause))?;
        match answer.error {
            Some(error) => Err(failed(&error["message"])),
            None => serde_json::from_value(answer.result).map_err(|cause| failed(&cause)),
        }
    }

    /// Hands the plugin's requests to `serve`, in order, until the host closes the pipe.
    pub fn read(&self, serve: impl Fn(Message)) {
        let lines = io::stdin().lock().split(b'\n').map_while(io::Result::ok);
        for message in lines.filter_map(|line| serde_json::from_slice::<Message>(&line).ok()) {
            if message.method.is_some() {
                serve(message);
            } else if let Some(waiter) = message.id.and_then(|id| self.waiter(id)) {
                let _ = waiter.send(message);
            }
        }
    }
}
