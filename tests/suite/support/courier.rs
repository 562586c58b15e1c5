//! A real `delay courier dsh`, with its pipes as JSON messages.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, Stdio},
    sync::{
        Arc, Mutex,
        mpsc::{
            Receiver, {self},
        },
    },
    thread,
};

use serde_json::Value;

use super::{DELAY, World};

/// It is killed when dropped.
pub struct Courier {
    process: Child,
    pub input: Input,
}

#[derive(Clone)]
pub struct Input(Arc<Mutex<ChildStdin>>);

impl Input {
    /// A courier that has gone is found out by whoever waits for its answer.
    pub fn send(&self, message: &Value) {
        let line = format!("{message}\n");
        let _ = self.0.lock().unwrap().write_all(line.as_bytes());
    }
}

impl Courier {
    /// The receiver gets all that the courier says, and is disconnected when that ends.
    pub fn start(world: &World) -> (Self, Receiver<Value>) {
        let mut process = world
            .command(DELAY)
            .args(["courier", "dsh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let input = Input(Arc::new(Mutex::new(process.stdin.take().unwrap())));
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).unwrap());
            }
        });
        (Self { process, input }, messages)
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
