//! Turns what the user typed after `--allow` into rules, or says why it can't be any.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::{
    action::{Effect, OwnTool, ToolTable, is_mcp_tool},
    places, shell,
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    sys::files,
    task::{
        grant::{Rule, Scope},
        new::check_size,
    },
    text,
};

/// `all`, `write`, `write,edit`, `bash(make test)`, `bash(git push *)` or `edit(src/**)`. Paths count from `dir`.
pub fn parse(typed: &str, tools: &ToolTable, dir: &Path) -> Result<Vec<Rule>> {
    check_size("a rule", Some(typed))?;
    let typed = text::clean(typed);
    if typed.trim().eq_ignore_ascii_case("all") {
        return Ok(tools.grantable().map(Rule::any).collect());
    }
    split(typed.trim())
        .into_iter()
        .map(|typed| rule(typed.trim(), tools, dir))
        .collect()
}

/// At the commas outside all brackets. A command with a stray bracket is one rule.
fn split(typed: &str) -> Vec<&str> {
    if typed.matches('(').count() != typed.matches(')').count() {
        return vec![typed];
    }
    let mut depth = 0;
    let is_between_rules = |sign| {
        match sign {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        sign == ',' && depth == 0
    };
    typed.split(is_between_rules).collect()
}

fn rule(typed: &str, tools: &ToolTable, dir: &Path) -> Result<Rule> {
    let Some((tool, inside)) = typed
        .strip_suffix(')')
        .and_then(|typed| typed.split_once('('))
    else {
        return Ok(Rule::any(tool_named(typed, tools)?));
    };
    let tool = tool_named(tool.trim(), tools)?;
    let inside = inside.trim();
    refuse_if(
        inside.is_empty(),
        format_args!("{tool}() names nothing; write {tool} alone for all its calls"),
    )?;
    let scope = match tools.effect_of(&tool) {
        Some(Effect::Run { .. }) => command_scope(inside)?,
        Some(Effect::Write(_)) => path_scope(inside, dir)?,
        _ => {
            return Err(Error::usage(format!(
                "{tool} takes no command and no path; write {tool} alone"
            )));
        }
    };
    Ok(Rule { tool, scope })
}

fn tool_named(typed: &str, tools: &ToolTable) -> Result<String> {
    const NEEDLESS: &str = "needs no grant: every woken turn may use it";
    const OUTSIDE: &str =
        "can't be granted: it acts outside the woken turn, where the limits don't reach";
    let lower = typed.to_lowercase();
    let spelled = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let listed = tools
        .tools
        .iter()
        .find(|(name, _)| spelled(name) == spelled(typed));
    let why = match (listed, tools.own(&lower).or(OwnTool::named(&lower))) {
        (Some((name, effect)), _) if effect.is_grantable() => return Ok((*name).into()),
        (Some((_, effect)), _) if effect.is_free() => NEEDLESS.into(),
        (None, Some(own)) if own.is_free() => NEEDLESS.into(),
        (Some(_), _) | (None, Some(_)) => OUTSIDE.into(),
        (None, None) if is_mcp_tool(&lower) => return Ok(typed.into()),
        (None, None) => {
            let tools = text::joined(tools.grantable(), ", ");
            format!("is no tool that can be granted; these can: {tools}, and mcp__SERVER__TOOL")
        }
    };
    Err(Error::new(
        Kind::BadTool,
        format!("{:?} {why}", text::head(typed, 80)),
    ))
}

/// Whether a star in `command` is meant as a wildcard of the rule's, and not for the shell to expand.
fn has_wildcard(command: &str) -> bool {
    let last = command.rsplit(' ').next().unwrap_or(command);
    let ends_open = last.ends_with('*') && !last.contains(['/', '.', '$']);
    let is_quoted = command.contains(['"', '\'']);
    ends_open || command.starts_with('*') || (!is_quoted && command.contains(" * "))
}

fn command_scope(command: &str) -> Result<Scope> {
    if let Some(start) = command.strip_suffix(" *").or(command.strip_suffix(":*"))
        && !has_wildcard(start)
    {
        return match shell::prefix(start) {
            Some(prefix) => Ok(Scope::Prefix { prefix }),
            None => Err(Error::usage(format!(
                "{:?} must be plain words that begin one command, with no variable, pattern or operator; \
                 give each command a rule of its own",
                text::head(start, 80)
            ))),
        };
    }
    refuse_if(
        has_wildcard(command),
        "a star can only follow a command's first words, as in bash(git push *); for one that the shell is to expand, write ./*",
    )?;
    Ok(Scope::Exact {
        command: command.into(),
    })
}

fn path_scope(path: &str, dir: &Path) -> Result<Scope> {
    let parts: Vec<_> = Path::new(path).iter().collect();
    let is_pattern = |part: &&OsStr| part.to_string_lossy().contains(['*', '?', '[', '{']);
    let (fixed, patterned) =
        parts.split_at(parts.iter().position(is_pattern).unwrap_or(parts.len()));
    refuse_if(
        patterned.contains(&"..".as_ref()),
        format_args!("{path:?} has .. after a pattern; put it first"),
    )?;
    let under = places::target(&dir.join(files::with_home(&PathBuf::from_iter(fixed))));
    let glob = match patterned {
        [] if path.ends_with('/') || under.is_dir() => "**".into(),
        _ => PathBuf::from_iter(patterned).to_string_lossy().into_owned(),
    };
    matcher(&glob).map_err(|cause| {
        Error::usage(format!(
            "{path:?} is no pattern for paths: {}",
            cause.kind()
        ))
    })?;
    refuse_if(
        under.to_str().is_none(),
        format_args!("{} is not UTF-8, so no rule can name it", under.display()),
    )?;
    Ok(Scope::Paths {
        path: path.into(),
        under,
        glob,
    })
}

fn matcher(glob: &str) -> Result<globset::GlobMatcher, globset::Error> {
    Ok(globset::GlobBuilder::new(glob)
        .literal_separator(true)
        .build()?
        .compile_matcher())
}

/// Whether `file`, which has no links in it, is one of those that a rule names.
/// A pattern never reaches into `.git`, where a file can make git run anything.
pub fn names_file(under: &Path, glob: &str, file: &Path) -> bool {
    let Ok(rest) = file.strip_prefix(under) else {
        return false;
    };
    let is_in_git = rest.iter().any(|part| part.eq_ignore_ascii_case(".git"));
    !is_in_git && matcher(glob).is_ok_and(|matcher| matcher.is_match(rest))
}
