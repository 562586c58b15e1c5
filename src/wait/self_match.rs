//! Spots a check that searches the command lines of processes, and would find its own pattern in one of them.
//! Such a check says "it runs" whatever runs.

use nix::unistd::Pid;
use regex_lite::{Captures, Regex};

use crate::{
    error::{Error, Kind, Result},
    sys::platform,
    text,
    text::pattern,
};

struct Search {
    program: String,
    pattern: String,
    /// `grep` is in the list that it reads; `pgrep` leaves itself out.
    sees_itself: bool,
}

/// Refuses such a check, with a pattern that means the same and doesn't match its own spelling.
pub fn refuse_finding_itself(command: &[&str]) -> Result<()> {
    let line = text::shell_line(command);
    if !["grep", "pkill", "awk"]
        .iter()
        .any(|program| line.contains(program))
    {
        return Ok(());
    }
    let script_at = command
        .windows(2)
        .position(|pair| pair[0].starts_with('-') && pair[0].ends_with('c'));
    let script_at = script_at.filter(|&at| command[..at].iter().any(|word| word.ends_with("sh")));
    let (script, parameters) = match script_at {
        Some(at) => (command[at + 1], &command[at + 2..]),
        None => (line.as_str(), &[][..]),
    };
    for search in searches(script) {
        let pattern = expand(&search.pattern, script, parameters);
        if !Regex::new(&pattern).is_ok_and(|regex| regex.is_match(&pattern)) {
            continue;
        }
        let is_wrapped = !command[0].ends_with(&search.program);
        let shows_it = |line: &str| line.contains(&search.program) && line.contains(&pattern);
        if search.sees_itself
            || (is_wrapped && shows_it(&command.join(" ")))
            || lineage().any(|line| shows_it(&line))
        {
            return Err(refusal(&search.program, &pattern));
        }
    }
    Ok(())
}

fn refusal(program: &str, pattern: &str) -> Error {
    let better = pattern!(r"(^|\|)((?:\\.|[^\w|\\])*)(\w)").replace_all(pattern, "$1$2[$3]");
    let message = format!(
        "{program} would always find {pattern:?}, in the very command line that looks for it; \
         use the regular expression '{better}', which doesn't match itself"
    );
    Error::new(Kind::FindsItself, message)
}

/// The command lines of this process and of those that started it.
fn lineage() -> impl Iterator<Item = String> {
    let parent = |&pid: &Pid| platform::process(pid).map(|process| process.parent);
    std::iter::successors(Some(Pid::this()), parent).filter_map(platform::command_line)
}

/// Fills in `$1` and `$NAME`, as far as they are known.
fn expand(word: &str, script: &str, parameters: &[&str]) -> String {
    let assigned = |name: &str| {
        let assignments = pattern!(r#"\b(\w+)=('[^']*'|"[^"]*"|[^\s;&|]+)"#);
        let found = assignments
            .captures_iter(script)
            .find(|found| &found[1] == name)?;
        shlex::split(&found[2])?.pop()
    };
    let value = |found: &Captures<'_>| {
        let known = match found[1].parse::<usize>() {
            Ok(position) => parameters.get(position).map(|&word| word.to_owned()),
            Err(_) => assigned(&found[1]).or_else(|| std::env::var(&found[1]).ok()),
        };
        known.unwrap_or_else(|| found[0].to_owned())
    };
    pattern!(r"\$\{?(\w+)\}?")
        .replace_all(word, value)
        .into_owned()
}

/// Only a program that stands where a command begins counts: after `ssh HOST` it searches another machine.
fn searches(script: &str) -> Vec<Search> {
    let pipeline = pattern!(concat!(
        r"(?:^|[;|&(`{!\n]|\b(?:if|elif|while|until|then|do|else|sudo|timeout +\S+) )\s*(?:[\w/]*/)?",
        r#"((?:pgrep|pkill|ps) (?:'[^']*'|"[^"]*"|\\.|>&|\|[^|]|[^;|&()`\n'"\\])*)"#
    ));
    let stage = pattern!(r#"(?:'[^']*'|"[^"]*"|\\.|[^|'"\\])+"#);
    let read = |found: Captures<'_>| {
        let stages: Vec<_> = stage
            .find_iter(&found[1])
            .filter_map(|stage| words(stage.as_str()))
            .collect();
        let (first, filters) = stages.split_first()?;
        if first[0] == "ps" {
            ps_search(first, filters)
        } else {
            pgrep_search(first)
        }
    };
    pipeline.captures_iter(script).filter_map(read).collect()
}

/// The words of one command, without its redirections.
fn words(command: &str) -> Option<Vec<String>> {
    shlex::split(&pattern!(r"\s\d?>+\s*\S+").replace_all(command, ""))
        .filter(|words| !words.is_empty())
}

fn has_flag(words: &[String], letters: &[char], long: &str) -> bool {
    let is_short =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains(letters);
    words.iter().any(|word| word == long || is_short(word))
}

fn pgrep_search(words: &[String]) -> Option<Search> {
    let is_narrowed = has_flag(words, &['x'], "--exact")
        || has_flag(words, &['A'], "--ignore-ancestors")
        || has_flag(words, &['P'], "--parent");
    let is_value = |flag: &str| ["-u", "-U", "-g", "-G", "-d", "--signal"].contains(&flag);
    let pattern = words
        .windows(2)
        .find(|pair| !pair[1].starts_with('-') && !is_value(&pair[0]))?[1]
        .clone();
    let search = Search {
        program: words[0].clone(),
        pattern,
        sees_itself: false,
    };
    (has_flag(words, &['f'], "--full") && !is_narrowed).then_some(search)
}

/// The pattern whose lines a `grep` or a plain `awk` lets through.
fn wanted_by(filter: &[String]) -> Option<String> {
    let operand = filter[1..].iter().find(|word| !word.starts_with('-'))?;
    if filter[0].ends_with("awk") {
        return Some(pattern!(r"^\s*/([^/]+)/\s*(?:\{|$)").captures(operand)?[1].to_owned());
    }
    (filter[0].ends_with("grep") && !has_flag(filter, &['v'], "--invert-match"))
        .then(|| operand.clone())
}

fn ps_search(ps: &[String], filters: &[Vec<String>]) -> Option<Search> {
    let flags = ps[1..].join(" ");
    let shows_arguments = if pattern!(r"(?:^| )-?[a-zA-Z]*o(?: |$)|-o").is_match(&flags) {
        pattern!("args|cmd|command").is_match(&flags)
    } else {
        pattern!(r"^[a-z]*x|-[a-zA-Z]*[fFx]").is_match(&flags)
    };
    // Such as `grep -v grep`, or a pattern that doesn't match its own spelling.
    let drops_itself = |filter: &Vec<String>| {
        filter[1..]
            .iter()
            .any(|word| pattern!(r"grep|awk|\[\w\]").is_match(word))
    };
    let search = filters.iter().find_map(|filter| {
        Some(Search {
            program: filter[0].clone(),
            pattern: wanted_by(filter)?,
            sees_itself: true,
        })
    })?;
    (shows_arguments && !filters.iter().any(drops_itself) && !has_flag(ps, &['p', 'C'], "--pid"))
        .then_some(search)
}
