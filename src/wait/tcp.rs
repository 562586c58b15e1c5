//! An open port as a condition.

use std::{
    io,
    net::{IpAddr, TcpStream, ToSocketAddrs},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::check_result::CheckResult;
use crate::{
    error::{Error, IoContext, Result},
    sys::{child::Supervisor, stopwatch::Stopwatch, wakeup},
    text,
    text::pattern,
};

/// A look at the network has no way to be woken, so it sees a signal or a cancel this late at most.
const GLANCE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TcpCondition {
    pub host: String,
    port: u16,
}

pub fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

pub fn port(text: &str) -> Result<u16> {
    let port = text.parse().ok().filter(|port| *port > 0);
    port.ok_or_else(|| {
        Error::usage(format!(
            "{:?} is no port; ports run from 1 to 65535",
            text::head(text, 20)
        ))
    })
}

/// Gives what `look` finds, unless that takes longer than `limit`. Looking up a name has no time limit of its own.
pub fn look_within(
    limit: Duration,
    supervisor: &mut dyn Supervisor,
    look: impl FnOnce() -> CheckResult + Send + 'static,
) -> Result<CheckResult> {
    let watch = Stopwatch::start();
    let (sender, results) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || sender.send(look()))
        .doing("start a thread")?;
    loop {
        // `look` keeps to the limit itself where it can, and then knows more.
        let Some(left) = (limit + GLANCE).checked_sub(watch.read()) else {
            return Ok(CheckResult::not_yet(NO_ANSWER));
        };
        if let Ok(result) = results.recv_timeout(left.min(GLANCE)) {
            return Ok(result);
        }
        wakeup::check_signals()?;
        supervisor.look()?;
    }
}

pub const NO_ANSWER: &str = "it did not answer in time";

pub fn why_not(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::ConnectionRefused => "the connection was refused".into(),
        io::ErrorKind::TimedOut => NO_ANSWER.into(),
        _ => cause.to_string(),
    }
}

impl TcpCondition {
    /// `db:5432`, `[::1]:80`, `tcp://db:5432`, or only a port on this machine.
    pub fn new(typed: &str) -> Result<Self> {
        let typed = text::pasted(typed).to_lowercase();
        let shape =
            pattern!(r"^(?:tcp:(?://)?)?(?:(?:\[([0-9a-f:.]+)\]|([\w.-]{0,253})):)?([+-]?\d+)/?$");
        let Some(parts) = shape.captures(&typed) else {
            let hint = if typed.starts_with("http") {
                "for a URL, use http"
            } else {
                "write it like db:5432 or [::1]:80"
            };
            return Err(Error::usage(format!("that is not HOST:PORT; {hint}")));
        };
        let host = parts
            .get(1)
            .or(parts.get(2))
            .map(|host| host.as_str())
            .filter(|host| !host.is_empty());
        Ok(Self {
            host: host.unwrap_or("localhost").into(),
            port: port(&parts[3])?,
        })
    }

    pub fn describe(&self) -> String {
        let Self { host, port } = self;
        if host.contains(':') {
            format!("port [{host}]:{port}")
        } else {
            format!("port {host}:{port}")
        }
    }

    fn connect(&self, limit: Duration) -> io::Result<()> {
        let watch = Stopwatch::start();
        let addresses: Vec<_> = (self.host.as_str(), self.port).to_socket_addrs()?.collect();
        let mut last = io::Error::other("the name has no address");
        for (tried, address) in addresses.iter().enumerate() {
            let share = limit.saturating_sub(watch.read()) / (addresses.len() - tried) as u32;
            match TcpStream::connect_timeout(address, share.max(Duration::from_millis(1))) {
                // A socket that happens to get that very port connects to itself.
                Ok(stream) if stream.local_addr().ok() == stream.peer_addr().ok() => {
                    last = io::ErrorKind::ConnectionRefused.into()
                }
                Ok(_) => return Ok(()),
                Err(cause) if tried == 0 || last.kind() != io::ErrorKind::ConnectionRefused => {
                    last = cause
                }
                Err(_) => {}
            }
        }
        Err(last)
    }

    pub fn probe(&self, limit: Duration, supervisor: &mut dyn Supervisor) -> Result<CheckResult> {
        let port = self.clone();
        look_within(limit, supervisor, move || match port.connect(limit) {
            Ok(()) => CheckResult::passed("it is open"),
            Err(cause) => CheckResult::not_yet(why_not(&cause)),
        })
    }
}
