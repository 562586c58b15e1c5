//! Calls in both directions between the courier and the plugin, as JSON lines on stdio.
//!
//! A request is `{id, method, params}`, and its answer `{id, result}` or `{id, error: {code, message}}`.
//! A request with no id gets no answer.

use std::{
    collections::HashMap,
    fmt,
    io::{
        BufRead, Write, {self},
    },
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::messages::{FromCourier, ToCourier, ToPlugin};
use crate::{
    error::{Error, Kind, Result},
    text,
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Outgoing<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Result(FromCourier),
    Error(Error),
}

#[derive(Deserialize)]
struct Incoming {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    result: Value,
    error: Option<PluginError>,
}

#[derive(Deserialize)]
struct PluginError {
    message: String,
}

#[derive(Default)]
pub struct Rpc {
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, mpsc::Sender<Incoming>>>,
}

fn write(id: Option<u64>, body: &impl Serialize) {
    let line = text::json(&Outgoing { id, body }) + "\n";
    // If the host has gone, the reader finds out and ends the courier.
    let _ = io::stdout().lock().write_all(line.as_bytes());
}

pub fn tell(message: &ToPlugin<'_>) {
    write(None, message);
}

pub fn answer(id: u64, result: Result<FromCourier>) {
    write(Some(id), &result.map_or_else(Answer::Error, Answer::Result));
}

fn failed(cause: impl fmt::Display) -> Error {
    Error::new(Kind::Plugin, format!("the plugin failed: {cause}"))
}

impl Rpc {
    fn take_waiter(&self, id: u64) -> Option<mpsc::Sender<Incoming>> {
        self.waiting.lock().expect("no holder panics").remove(&id)
    }

    pub fn call<T: DeserializeOwned>(&self, request: &ToPlugin<'_>) -> Result<T> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        let (sender, receiver) = mpsc::channel();
        self.waiting
            .lock()
            .expect("no holder panics")
            .insert(id, sender);
        write(Some(id), request);
        let answer = receiver.recv_timeout(PATIENCE);
        self.take_waiter(id);
        let answer = answer.map_err(failed)?;
        match answer.error {
            Some(error) => Err(failed(error.message)),
            None => serde_json::from_value(answer.result).map_err(failed),
        }
    }

    /// Hands the plugin's requests to `serve` with their ids, in order, until the host closes the pipe.
    pub fn read(&self, serve: impl Fn(Option<u64>, serde_json::Result<ToCourier>)) {
        for line in io::stdin().lock().split(b'\n').map_while(io::Result::ok) {
            let Ok(message) = serde_json::from_slice::<Incoming>(&line) else {
                continue;
            };
            if message.method.is_some() {
                serve(message.id, serde_json::from_slice(&line));
            } else if let Some(waiter) = message.id.and_then(|id| self.take_waiter(id)) {
                let _ = waiter.send(message);
            }
        }
    }
}
