//! Puts the plugin's row into DSH's patch file, or takes it out, and leaves every other byte as it is.
//!
//! YAML libraries drop comments, so this edits lines, and accepts an edit only if the result parses to the rows meant.

use yaml_rust2::{Yaml, YamlLoader};

use crate::hosts::installation::Direction;

const ENTRY: &str = "./delay/index.js";
const ROW: &str = "insert: [{ id: delay, name: ./delay/index.js }]";
/// The most lines that the row takes once DSH or an editor has reformatted it.
const REACH: usize = 6;

fn rows(text: &str) -> Result<Vec<Yaml>, String> {
    match &YamlLoader::load_from_str(text).map_err(|cause| cause.to_string())?[..] {
        [] | [Yaml::Null | Yaml::BadValue] => Ok(Vec::new()),
        [Yaml::Array(rows)] => Ok(rows.clone()),
        _ => Err("it must hold one list".into()),
    }
}

fn is_ours(row: &Yaml) -> bool {
    row["insert"].as_vec().is_some_and(|plugins| {
        plugins
            .iter()
            .any(|plugin| plugin["name"].as_str() == Some(ENTRY))
    })
}

pub fn edit(text: &str, direction: Direction) -> Result<String, String> {
    let (ours, theirs): (Vec<_>, Vec<_>) = rows(text)?.into_iter().partition(is_ours);
    let is_wanted = direction == Direction::Install;
    let is_there = !ours.is_empty();
    if is_there == is_wanted {
        return Ok(text.into());
    }
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let (verb, candidates) = match direction {
        Direction::Install => ("add", additions(&lines, end)),
        Direction::Uninstall if theirs.is_empty() => {
            ("remove", removals(&lines, end, format!("[]{end}")))
        }
        Direction::Uninstall => ("remove", removals(&lines, end, String::new())),
    };
    let is_right = |text: &String| {
        let Ok(rows) = rows(text) else { return false };
        rows.iter().any(is_ours) == is_wanted && rows.iter().filter(|row| !is_ours(row)).eq(&theirs)
    };
    candidates
        .into_iter()
        .find(is_right)
        .ok_or_else(|| format!("its layout is unusual; {verb} this row yourself: - {ROW}"))
}

fn spliced(lines: &[&str], from: usize, to: usize, new: &str) -> String {
    [&lines[..from].concat(), new, &lines[to..].concat()].concat()
}

fn additions(lines: &[&str], end: &str) -> Vec<String> {
    let first = lines.iter().position(|line| {
        !line.trim().is_empty() && !line.trim_start().starts_with('#') && !line.starts_with("---")
    });
    let indent = first.map_or("", |at| {
        &lines[at][..lines[at].len() - lines[at].trim_start().len()]
    });
    let row = format!("{indent}- {ROW}{end}");
    let appended = if lines.last().is_some_and(|last| !last.ends_with('\n')) {
        format!("{end}{row}")
    } else {
        row.clone()
    };
    let mut candidates = vec![spliced(lines, lines.len(), lines.len(), &appended)];
    if let Some(at) = first {
        let line = lines[at];
        candidates.push(spliced(
            lines,
            at,
            at + 1,
            &line.replacen("[]", &format!("- {ROW}"), 1),
        ));
        candidates.push(spliced(
            lines,
            at,
            at + 1,
            &line.replacen('[', &format!("[{end}{{ {ROW} }},{end}"), 1),
        ));
        candidates.push(spliced(lines, at, at, &row));
    }
    candidates
}

fn removals(lines: &[&str], end: &str, filler: String) -> Vec<String> {
    let text = lines.concat();
    let mut candidates = vec![text.replacen(&format!("{end}{{ {ROW} }},{end}"), "", 1)];
    if !filler.is_empty() {
        candidates.push(text.replacen(&format!("- {ROW}"), "[]", 1));
    }
    for at in (0..lines.len()).filter(|&at| lines[at].contains(ENTRY)) {
        let mut spans: Vec<_> = (at.saturating_sub(REACH)..=at)
            .flat_map(|from| (at + 1..=lines.len().min(at + REACH)).map(move |to| (from, to)))
            .collect();
        spans.sort_by_key(|(from, to)| to - from);
        candidates.extend(
            spans
                .into_iter()
                .map(|(from, to)| spliced(lines, from, to, &filler)),
        );
    }
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_comes_back_byte_for_byte() {
        let layouts = [
            "# notes\n[]\n",
            "[] # none yet\r\n",
            "- id: a # mine\n  config: !!js process.env.X\n",
            "---\n  - id: a\r\n  - id: b\r\n",
            "[{ \"id\": \"a\" },\n {id: b}]",
            "- id: a\n...\n",
        ];
        for text in layouts {
            let installed = edit(text, Direction::Install).unwrap();
            assert!(rows(&installed).unwrap().iter().any(is_ours), "{installed}");
            assert_eq!(edit(&installed, Direction::Install).unwrap(), installed);
            assert_eq!(edit(&installed, Direction::Uninstall).unwrap(), text);
        }
    }

    #[test]
    fn a_reformatted_row_is_still_removed() {
        let text =
            "- id: a\n- insert:\n    - name: ./delay/index.js\n      id: delay\n# last\n- id: b\n";
        assert_eq!(
            edit(text, Direction::Uninstall).unwrap(),
            "- id: a\n# last\n- id: b\n"
        );
    }

    #[test]
    fn what_is_no_list_is_refused() {
        assert!(edit("a: b\n", Direction::Install).is_err());
        assert!(edit("- [unclosed\n", Direction::Install).is_err());
    }
}
