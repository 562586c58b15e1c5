//! A web server on loopback whose answer a test can change.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

#[derive(Default)]
struct State {
    /// With none, it takes a request and never answers.
    answer: Option<(String, String)>,
    requests: Vec<String>,
}

pub struct Server {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

/// A port that nothing listens on, below those that the system hands out by itself.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = lines
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    let is_moved_on = request.starts_with("GET /moved ");
    let answer = {
        let mut state = state.lock().unwrap();
        state.requests.push(request);
        state.answer.clone()
    };
    let _ = match answer {
        _ if is_moved_on => write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nmoved"),
        Some((head, body)) => write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}")
            .and_then(|()| {
                if body == "endless" {
                    std::io::copy(&mut std::io::repeat(b'x'), &mut stream)?;
                }
                Ok(())
            }),
        None => std::io::copy(&mut stream, &mut std::io::sink()).map(drop),
    };
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
        };
        let state = Arc::clone(&server.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(stream, &state));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/health", self.port)
    }

    /// The body `endless` goes on for ever.
    pub fn answers(&self, head: &str, body: &str) {
        self.state.lock().unwrap().answer = Some((head.into(), body.into()));
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}
