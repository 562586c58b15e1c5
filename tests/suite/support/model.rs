//! The one thing that is scripted: a model on loopback, speaking the Messages protocol that both hosts use.
//!
//! The newest `@@key@@` in a conversation picks a script, and the number of replies since then picks its step.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::until;

#[derive(Clone)]
pub enum Step {
    Say(String),
    /// Tool calls, all in one reply.
    Calls(Vec<Call>),
    Fail(u16),
    /// The reply is held back until this file exists.
    After(PathBuf, Box<Step>),
    /// Repeats the last tool result.
    Echo,
}

pub type Call = (String, Value);

pub fn say(text: &str) -> Step {
    Step::Say(text.into())
}

pub fn call(call: Call) -> Step {
    Step::Calls(vec![call])
}

#[derive(Clone)]
pub struct Request {
    pub key: String,
    pub step: usize,
    pub body: Value,
}

fn text_of(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

fn marks(text: &str) -> impl Iterator<Item = String> {
    regex_lite::Regex::new(r"@@([\w-]+)@@")
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect::<Vec<_>>()
        .into_iter()
}

impl Request {
    fn new(body: Value) -> Self {
        let (mut key, mut step) = (String::new(), 0);
        for message in body["messages"].as_array().unwrap() {
            match marks(&text_of(&message["content"])).last() {
                _ if message["role"] == "assistant" => step += 1,
                Some(mark) => (key, step) = (mark, 0),
                None => {}
            }
        }
        Self { key, step, body }
    }

    fn messages(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.body["messages"].as_array().unwrap().iter()
    }

    /// All that the model was told, apart from tool results.
    pub fn prompts(&self) -> String {
        self.messages()
            .filter(|message| message["role"] != "assistant")
            .map(|message| text_of(&message["content"]))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The marks in the conversation, in order.
    pub fn history(&self) -> Vec<String> {
        marks(&self.prompts()).collect()
    }

    /// The tool results since the script began, with `ERROR ` before those that are errors.
    pub fn results(&self) -> Vec<String> {
        let since = self.messages().collect::<Vec<_>>();
        let start = since
            .iter()
            .rposition(|message| message["role"] != "assistant" && marks(&text_of(&message["content"])).count() > 0)
            .unwrap_or(0);
        let blocks = since[start..].iter().filter_map(|message| message["content"].as_array()).flatten();
        let result = |block: &Value| {
            format!("{}{}", if block["is_error"] == true { "ERROR " } else { "" }, text_of(&block["content"]))
        };
        blocks.filter(|block| block["type"] == "tool_result").map(result).collect()
    }

    pub fn tools(&self) -> Vec<String> {
        self.body["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }
}

#[derive(Default)]
struct State {
    scripts: HashMap<String, Vec<Step>>,
    requests: Vec<Request>,
    over: bool,
}

pub struct Model {
    pub url: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

fn events(step: &Step, request: &Request) -> String {
    let id = || format!("{:020x}", fastrand::u64(..));
    let text =
        |text: &str| vec![(json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }))];
    let tool = |(name, input): &Call| {
        let start = json!({ "type": "tool_use", "id": format!("toolu_{}", id()), "name": name, "input": {} });
        (start, json!({ "type": "input_json_delta", "partial_json": input.to_string() }))
    };
    let (blocks, stop) = match step {
        Step::Calls(calls) => (calls.iter().map(tool).collect(), "tool_use"),
        Step::Say(said) => (text(said), "end_turn"),
        _ => (text(request.results().last().unwrap()), "end_turn"),
    };
    let usage = json!({ "input_tokens": 10, "output_tokens": 5 });
    let message = json!({ "id": format!("msg_{}", id()), "type": "message", "role": "assistant", "model": request.body["model"], "content": [], "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (start, delta)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}

fn answer(state: &Mutex<State>, http: &mut tiny_http::Request) -> (u16, &'static str, String) {
    let is_messages = http.url().split('?').next().unwrap().ends_with("/messages");
    let Some(body) = serde_json::from_reader(http.as_reader()).ok().filter(|_| is_messages) else {
        return (404, "application/json", "{}".into());
    };
    let request = Request::new(body);
    // Both hosts also ask for a title, and for other asides, with no tools.
    let mut step = say("Test session");
    if !request.tools().is_empty() && !request.prompts().contains("[SUGGESTION MODE") {
        let mut state = state.lock().unwrap();
        step = state
            .scripts
            .get(&request.key)
            .and_then(|steps| steps.get(request.step))
            .cloned()
            .unwrap_or_else(|| say(&format!("done {}", request.key)));
        state.requests.push(request.clone());
    }
    if let Step::After(latch, then) = step {
        while !latch.exists() && !state.lock().unwrap().over {
            thread::sleep(std::time::Duration::from_millis(10));
        }
        step = *then;
    }
    match step {
        Step::Fail(status) => {
            let kind = match status {
                429 => "rate_limit_error",
                401 => "authentication_error",
                _ => "invalid_request_error",
            };
            (
                status,
                "application/json",
                json!({ "type": "error", "error": { "type": kind, "message": "scripted failure" } }).to_string(),
            )
        }
        step => (200, "text/event-stream", events(&step, &request)),
    }
}

impl Model {
    pub fn start() -> Self {
        let (server, state) = (Arc::new(Server::http("127.0.0.1:0").unwrap()), Arc::<Mutex<State>>::default());
        let model =
            Self { url: format!("http://{}", server.server_addr()), server: server.clone(), state: state.clone() };
        thread::spawn(move || {
            for mut http in server.incoming_requests() {
                let state = state.clone();
                thread::spawn(move || {
                    let (status, kind, body) = answer(&state, &mut http);
                    let header = Header::from_bytes("content-type", kind).unwrap();
                    let _ = http.respond(Response::from_string(body).with_status_code(status).with_header(header));
                });
            }
        });
        model
    }

    /// Past its last step, a script says `done KEY`.
    pub fn script(&self, key: &str, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().scripts.insert(key.into(), steps.into_iter().collect());
    }

    pub fn requests(&self, key: &str) -> Vec<Request> {
        self.state.lock().unwrap().requests.iter().filter(|request| request.key == key).cloned().collect()
    }

    /// The step of each request so far: `[0, 1, 0]` is a turn of two requests, and the start of another.
    pub fn steps(&self, key: &str) -> Vec<usize> {
        self.requests(key).iter().map(|request| request.step).collect()
    }

    #[track_caller]
    pub fn saw(&self, key: &str, step: usize) -> Request {
        until(&format!("the model gets request {step} of {key}"), || {
            self.requests(key).into_iter().rfind(|request| request.step == step)
        })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.over = true;
        self.server.unblock();
        for request in state.requests.iter().filter(|_| thread::panicking()) {
            let last = request.results().pop().unwrap_or_default();
            eprintln!("--- model: {} step {}: {}", request.key, request.step, delay::text::head(&last, 600));
        }
    }
}
