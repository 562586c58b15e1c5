//! The one thing that is scripted: a model on loopback, speaking the Messages protocol that both hosts use.
//!
//! The newest `@@key@@` in a conversation picks a script, and the number of replies since then picks its step.

use std::{
    collections::{BTreeSet, HashMap},
    io::{
        Cursor, {self},
    },
    mem,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use delay::text::head;
use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::until;

#[derive(Clone)]
pub enum Step {
    Say(String),
    /// Tool calls, all in one reply.
    Calls(Vec<Call>),
    Fail(u16),
    /// A five-hour usage limit that resets at this Unix time, and then the step.
    Limit(i64, Box<Step>),
    /// A weekly limit that says it resets at this Unix time.
    WeeklyLimit(i64),
    /// A 429 that says to come back after this many seconds.
    RetryAfter(u32),
    /// The reply is held back until this file exists.
    After(PathBuf, Box<Step>),
    /// The start of a reply with this text, whose end never comes.
    Begin(String),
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
    let blocks = content
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["text"].as_str());
    content
        .as_str()
        .into_iter()
        .chain(blocks)
        .collect::<Vec<_>>()
        .join("\n")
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
        let mut key = String::new();
        let mut step = 0;
        let mut is_typed = false;
        for message in body["messages"].as_array().unwrap() {
            let text = text_of(&message["content"]);
            if message["role"] == "assistant" {
                step += 1;
                is_typed = false;
                continue;
            }
            // Claude Code puts a wake's evidence after all prompts that have had no reply, later ones too.
            if is_typed && message["role"] == "system" && text.contains("[delay wake ") {
                continue;
            }
            if let Some(mark) = marks(&text).last() {
                key = mark;
                step = 0;
                is_typed = message["role"] == "user";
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
            .rposition(|message| {
                message["role"] != "assistant" && marks(&text_of(&message["content"])).count() > 0
            })
            .unwrap_or(0);
        let blocks = since[start..]
            .iter()
            .filter_map(|message| message["content"].as_array())
            .flatten();
        let result = |block: &Value| {
            format!(
                "{}{}",
                if block["is_error"] == true {
                    "ERROR "
                } else {
                    ""
                },
                text_of(&block["content"])
            )
        };
        blocks
            .filter(|block| block["type"] == "tool_result")
            .map(result)
            .collect()
    }

    pub fn tools(&self) -> Vec<String> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }
}

#[derive(Default)]
struct State {
    scripts: HashMap<String, Vec<Step>>,
    requests: Vec<Request>,
    logins: BTreeSet<String>,
    hang_ups: usize,
    over: bool,
}

pub struct Model {
    pub url: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

fn events(step: &Step, request: &Request) -> String {
    let id = || format!("{:020x}", fastrand::u64(..));
    let text = |text: &str| {
        vec![(
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
        )]
    };
    let tool = |(name, input): &Call| {
        let start = json!({
            "type": "tool_use",
            "id": format!("toolu_{}", id()),
            "name": name,
            "input": {},
        });
        (
            start,
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
        )
    };
    let (blocks, stop) = match step {
        Step::Calls(calls) => (calls.iter().map(tool).collect(), "tool_use"),
        Step::Say(said) | Step::Begin(said) => (text(said), "end_turn"),
        _ => (text(request.results().last().unwrap()), "end_turn"),
    };
    let usage = json!({ "input_tokens": 10, "output_tokens": 5 });
    let message = json!({
        "id": format!("msg_{}", id()),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [],
        "usage": usage,
    });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (start, delta)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    events
        .iter()
        .map(|event| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap()
            )
        })
        .collect()
}

type Reply = Response<Cursor<Vec<u8>>>;

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).unwrap()
}

fn failure(status: u16) -> Reply {
    let kind = match status {
        429 => "rate_limit_error",
        401 => "authentication_error",
        _ => "invalid_request_error",
    };
    let body = json!({ "type": "error", "error": { "type": kind, "message": "scripted failure" } });
    Response::from_string(body.to_string())
        .with_status_code(status)
        .with_header(header("content-type", "application/json"))
}

/// `claim` and `window` are the two names that the headers have for one kind of limit.
fn usage_limit(reset: i64, claim: &str, window: &str) -> Reply {
    let reset = reset.to_string();
    let facts = [
        ("status", "rejected"),
        ("reset", &reset),
        ("representative-claim", claim),
        (&format!("{window}-status"), "rejected"),
        (&format!("{window}-reset"), &reset),
        (&format!("{window}-utilization"), "1.0"),
        ("overage-status", "rejected"),
        ("overage-disabled-reason", "org_level_disabled"),
    ];
    let with = |reply: Reply, (name, value)| {
        reply.with_header(header(
            &format!("anthropic-ratelimit-unified-{name}"),
            value,
        ))
    };
    facts.into_iter().fold(failure(429), with)
}

/// Gives the reply, or else the start of one.
fn answer(state: &Mutex<State>, http: &mut tiny_http::Request) -> Result<Reply, String> {
    let logins = http
        .headers()
        .iter()
        .filter(|header| header.field.equiv("authorization") || header.field.equiv("x-api-key"));
    state
        .lock()
        .unwrap()
        .logins
        .extend(logins.map(|header| header.value.to_string()));
    let path = http.url().split('?').next().unwrap();
    // Claude Code turns to this when Bedrock's streaming address is not found.
    let is_bedrock = path.ends_with("/invoke");
    let is_messages = is_bedrock || path.ends_with("/messages");
    let body = match serde_json::from_reader(http.as_reader()) {
        Ok(body) if is_messages => body,
        _ => return Ok(failure(404)),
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
            thread::sleep(Duration::from_millis(10));
        }
        step = *then;
    }
    if let Step::Limit(reset, then) = step {
        if chrono::Utc::now().timestamp() < reset {
            return Ok(usage_limit(reset, "five_hour", "5h"));
        }
        step = *then;
    }
    match step {
        Step::Fail(status) => Ok(failure(status)),
        Step::Say(said) if is_bedrock => {
            let content = json!([{ "type": "text", "text": said }]);
            let usage = json!({ "input_tokens": 10, "output_tokens": 5 });
            let message = json!({
                "id": "msg_1",
                "type": "message",
                "role": "assistant",
                "model": "scripted",
                "content": content,
                "stop_reason": "end_turn",
                "usage": usage,
            });
            Ok(Response::from_string(message.to_string())
                .with_header(header("content-type", "application/json")))
        }
        Step::WeeklyLimit(reset) => Ok(usage_limit(reset, "seven_day", "7d")),
        Step::RetryAfter(seconds) => {
            Ok(failure(429).with_header(header("retry-after", &seconds.to_string())))
        }
        Step::Begin(_) => Err(events(&step, &request)
            .split("event: content_block_stop")
            .next()
            .unwrap()
            .into()),
        step => Ok(Response::from_string(events(&step, &request))
            .with_header(header("content-type", "text/event-stream"))),
    }
}

/// Keeps a reply open, with nothing more to say, until the client hangs up.
fn trail_off(http: tiny_http::Request, start: &str) -> io::Result<()> {
    let mut writer = http.into_writer();
    write!(
        writer,
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{start}"
    )?;
    loop {
        write!(writer, ": more\n\n").and_then(|()| writer.flush())?;
        thread::sleep(Duration::from_millis(50));
    }
}

impl Model {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::<Mutex<State>>::default();
        let model = Self {
            url: format!("http://{}", server.server_addr()),
            server: server.clone(),
            state: state.clone(),
        };
        thread::spawn(move || {
            for mut http in server.incoming_requests() {
                let state = state.clone();
                thread::spawn(move || match answer(&state, &mut http) {
                    Ok(reply) => {
                        let _ = http.respond(reply);
                    }
                    Err(start) => {
                        let _ = trail_off(http, &start);
                        state.lock().unwrap().hang_ups += 1;
                    }
                });
            }
        });
        model
    }

    /// Past its last step, a script says `done KEY`.
    pub fn script(&self, key: &str, steps: impl IntoIterator<Item = Step>) {
        self.state
            .lock()
            .unwrap()
            .scripts
            .insert(key.into(), steps.into_iter().collect());
    }

    pub fn requests(&self, key: &str) -> Vec<Request> {
        self.state
            .lock()
            .unwrap()
            .requests
            .iter()
            .filter(|request| request.key == key)
            .cloned()
            .collect()
    }

    /// The credentials that any request has carried since this was last asked.
    pub fn take_logins(&self) -> Vec<String> {
        mem::take(&mut self.state.lock().unwrap().logins)
            .into_iter()
            .collect()
    }

    /// How many replies that were only begun the client has given up.
    pub fn hang_ups(&self) -> usize {
        self.state.lock().unwrap().hang_ups
    }

    /// The step of each request so far: `[0, 1, 0]` is a turn of two requests, and the start of another.
    pub fn steps(&self, key: &str) -> Vec<usize> {
        self.requests(key)
            .iter()
            .map(|request| request.step)
            .collect()
    }

    #[track_caller]
    pub fn saw(&self, key: &str, step: usize) -> Request {
        until(&format!("the model gets request {step} of {key}"), || {
            self.requests(key)
                .into_iter()
                .rfind(|request| request.step == step)
        })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.over = true;
        self.server.unblock();
        if !thread::panicking() {
            return;
        }
        for request in &state.requests {
            let last = request.results().pop().unwrap_or_default();
            eprintln!(
                "--- model: {} step {}: {}",
                request.key,
                request.step,
                head(&last, 600)
            );
        }
    }
}
