//! A URL as a condition: it answers with a status of 2xx, and perhaps a body that matches.

use std::{io::Read, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use ureq::{
    Agent,
    http::{Response, Uri},
};

use super::{
    cached::Cached,
    check_result::CheckResult,
    http_client::{
        Trust, {self},
    },
    matching,
    matching::{Pattern, Scanner},
    schedule::Answer,
    tcp,
};
use crate::{
    error::{Error, Result, refuse_if},
    sys::{child::Supervisor, stopwatch::Stopwatch},
    text,
    text::pattern,
};

const MAX_URL: usize = 8192;
const MAX_REDIRECTS: usize = 5;
/// How much of a body is searched, and how much of its start is shown.
const MAX_BODY: u64 = 64 * 1024 * 1024;
const SHOWN_BODY: usize = 2000;
/// What people leave as it is in a URL, and a request can't.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpCondition {
    /// Without the user and the password.
    url: String,
    user: Option<String>,
    /// With no user, this is a token that stood in the user's place.
    pub password: Option<String>,
    pattern: Option<Pattern>,
    trust: Trust,
    #[serde(skip)]
    client: Cached<Agent>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// The URL that `location` means on the page `base`.
fn resolved(base: &Uri, location: &str) -> Option<Uri> {
    let scheme = base.scheme_str()?;
    let origin = format!("{scheme}://{}", base.authority()?);
    let whole = match location {
        _ if pattern!(r"(?i)^[a-z]+://").is_match(location) => location.into(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.starts_with('?') => format!("{origin}{}{location}", base.path()),
        _ => format!(
            "{origin}{}/{}",
            base.path().rsplit_once('/')?.0,
            location.trim_start_matches("./")
        ),
    };
    whole.parse().ok()
}

fn why_not(cause: ureq::Error) -> String {
    match cause {
        ureq::Error::Timeout(_) => tcp::NO_ANSWER.into(),
        ureq::Error::Io(cause) => tcp::why_not(&cause),
        other => other.to_string(),
    }
}

impl HttpCondition {
    /// No refusal repeats the URL, which may hold a password.
    pub fn new(typed: &str, pattern: Option<Pattern>, trust: Trust) -> Result<Self> {
        refuse_if(typed.len() > MAX_URL, "the URL is longer than 8 KiB")?;
        let typed = text::pasted(typed);
        let Some(parts) =
            pattern!(r"(?i)^(https?)://(?:([^/?#]*)@)?([^/?#]*)([^#]*)").captures(&typed)
        else {
            return Err(Error::usage("the URL must begin with http:// or https://"));
        };
        let Some(place) =
            pattern!(r"^(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d+))?$").captures(&parts[3])
        else {
            return Err(Error::usage(
                "the URL has no valid host and port; in a password, write / ? and # as %2F %3F and %23",
            ));
        };
        let could_be_a_login = parts.get(2).is_some()
            || (pattern!(r"^[\w-]+:").is_match(&parts[3]) && !parts[3].starts_with("localhost:"));
        let rest = &typed[parts.get(3).map_or(0, |host| host.end())..];
        refuse_if(
            could_be_a_login && pattern!(r"[^/=]@").is_match(rest),
            "it is not clear where the password ends; in a password write / ? # as %2F %3F %23, and elsewhere @ as %40",
        )?;
        if let Some(port) = place.get(1) {
            tcp::port(port.as_str())?;
        }
        let url = format!(
            "{}://{}{}",
            parts[1].to_lowercase(),
            &parts[3],
            utf8_percent_encode(&parts[4], UNSAFE)
        );
        url.parse::<Uri>()
            .map_err(|cause| Error::usage(format!("that is no URL: {cause}")))?;
        let (user, password) = match parts
            .get(2)
            .map(|login| login.as_str())
            .filter(|login| !login.is_empty())
        {
            Some(login) => match login.split_once(':') {
                Some((user, "")) => (None, Some(decoded(user))),
                Some((user, password)) => (Some(decoded(user)), Some(decoded(password))),
                None => (None, Some(decoded(login))),
            },
            None => (None, None),
        };
        Ok(Self {
            url,
            user,
            password,
            pattern,
            trust,
            client: Cached::default(),
        })
    }

    pub fn host(&self) -> String {
        pattern!(r"://(\[.*?\]|[^:/?]*)")
            .captures(&self.url)
            .map_or(String::new(), |parts| parts[1].into())
    }

    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        let pattern = self.pattern.iter_mut().map(Pattern::text_mut);
        [&mut self.url]
            .into_iter()
            .chain(&mut self.user)
            .chain(&mut self.password)
            .chain(pattern)
            .collect()
    }

    pub fn describe(&self) -> String {
        let url = if self.password.is_some() {
            self.url.replacen("://", "://***@", 1)
        } else {
            self.url.clone()
        };
        let trust = if self.trust == Trust::Anyone {
            ", with any certificate"
        } else {
            ""
        };
        format!("{url}{}{trust}", matching::in_words(self.pattern.as_ref()))
    }

    fn authorization(&self) -> Option<String> {
        let password = self.password.as_ref()?;
        let login = self
            .user
            .as_ref()
            .map_or(format!("{password}:"), |user| format!("{user}:{password}"));
        Some(format!("Basic {}", STANDARD.encode(login)))
    }

    /// Redirects are followed only on the host that the user named, and the password goes only to its own port.
    fn fetch(&self, client: &Agent, limit: Duration) -> Result<Response<ureq::Body>, String> {
        let watch = Stopwatch::start();
        let first: Uri = self.url.parse().map_err(|_| "a secret in it is missing")?;
        let mut uri = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = client
                .get(&uri)
                .config()
                .timeout_global(Some(limit.saturating_sub(watch.read())))
                .build();
            if let Some(login) = self
                .authorization()
                .filter(|_| uri.authority() == first.authority() && uri.scheme() == first.scheme())
            {
                request = request.header("authorization", login);
            }
            let response = request.call().map_err(why_not)?;
            let location = response
                .headers()
                .get("location")
                .filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|location| resolved(&uri, location.to_str().ok()?))
            else {
                return Ok(response);
            };
            let host = next.host().unwrap_or("");
            if !first
                .host()
                .is_some_and(|own| own.eq_ignore_ascii_case(host))
            {
                return Err(format!("it redirects to another host, {host}"));
            }
            uri = next;
        }
        Err("it redirects again and again".into())
    }

    fn look(&self, client: &Agent, scanner: Option<Scanner>, limit: Duration) -> CheckResult {
        let response = match self.fetch(client, limit) {
            Ok(response) => response,
            Err(why) => return CheckResult::not_yet(why),
        };
        let status = format!("status {}", response.status().as_u16());
        match (response.status().is_success(), scanner) {
            (false, _) => CheckResult::not_yet(status),
            (true, None) => CheckResult::passed(status),
            (true, Some(scanner)) => search(
                response.into_body().into_reader().take(MAX_BODY),
                scanner,
                &status,
            ),
        }
    }

    pub fn probe(&self, limit: Duration, supervisor: &mut dyn Supervisor) -> Result<CheckResult> {
        let make = || http_client::for_url(&self.url, &self.host(), self.trust, &*supervisor);
        let client = match self.client.get_or_make(make) {
            Ok(client) => client.clone(),
            Err(why) => return Ok(CheckResult::new(Answer::Failed, why, "")),
        };
        let scanner = self.pattern.as_ref().map(Scanner::new).transpose()?;
        let page = self.clone();
        let mut result = tcp::look_within(limit, supervisor, move || {
            page.look(&client, scanner, limit)
        })?;
        // A server may repeat what it was sent.
        for secret in self.authorization().iter().chain(&self.password) {
            result.output = result
                .output
                .replace(secret.trim_start_matches("Basic "), "***");
        }
        Ok(result)
    }
}

/// A body that is still coming is read only as far as its first match.
fn search(mut body: impl Read, mut scanner: Scanner, status: &str) -> CheckResult {
    let mut buffer = vec![0; 64 * 1024];
    let mut start = Vec::new();
    let found = loop {
        let length = match body.read(&mut buffer) {
            Ok(0) => break scanner.finish(),
            Ok(length) => length,
            Err(_) => break None,
        };
        start.extend(buffer[..length].iter().take(SHOWN_BODY - start.len()));
        scanner.feed(&buffer[..length]);
        if let Some(line) = scanner.found_so_far() {
            break Some(line);
        }
    };
    match found {
        Some(line) => CheckResult::new(
            Answer::Passed,
            format!("{status}, and a line matches"),
            &line,
        ),
        None => CheckResult::new(
            Answer::NotYet,
            format!("{status}, but no line matches"),
            &String::from_utf8_lossy(&start),
        ),
    }
}
