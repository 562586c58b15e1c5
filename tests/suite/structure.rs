//! Holds the source to the shape that `docs/architecture.md` describes.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use delay::{hosts::table, sys::files};
use syn::visit::{
    Visit, {self},
};

use crate::support::{assert_lacks, repository};

/// Imports point down this list.
const LAYERS: [&str; 14] = [
    "cli", "setup", "daemon", "hosts", "pause", "agent", "store", "task", "wait", "time", "sys",
    "syntax", "text", "error",
];

type Module = Vec<String>;

struct Source {
    module: Module,
    /// Without its tests.
    text: String,
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    files::paths(folder)
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

fn sources() -> Vec<Source> {
    let root = repository().join("src");
    let mut sources = Vec::new();
    for path in files_under(&root) {
        let Some(name) = path
            .strip_prefix(&root)
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".rs")
        else {
            continue;
        };
        if ["main", "lib"].contains(&name) || name.ends_with("/tests") || name.ends_with("/samples")
        {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        sources.push(Source {
            module: name
                .trim_end_matches("/mod")
                .split('/')
                .map(String::from)
                .collect(),
            text: text.split("#[cfg(test)]\nmod tests").next().unwrap().into(),
        });
    }
    sources
}

/// Every path that a file names, in a `use` or in its code.
#[derive(Default)]
struct Paths {
    start: Vec<String>,
    found: Vec<Vec<String>>,
}

impl Visit<'_> for Paths {
    fn visit_use_path(&mut self, path: &syn::UsePath) {
        self.start.push(path.ident.to_string());
        visit::visit_use_path(self, path);
        self.start.pop();
    }

    fn visit_use_name(&mut self, name: &syn::UseName) {
        self.found
            .push([&self.start[..], &[name.ident.to_string()]].concat());
    }

    fn visit_use_glob(&mut self, _: &syn::UseGlob) {
        self.found.push(self.start.clone());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.found.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The modules of this crate that `source` uses.
fn imports(source: &Source, modules: &BTreeSet<Module>) -> BTreeSet<Module> {
    let mut paths = Paths::default();
    paths.visit_file(&syn::parse_file(&source.text).unwrap());
    let own = &source.module;
    let mut imports = BTreeSet::new();
    for path in paths.found {
        let mut full = match path[0].as_str() {
            "crate" => path[1..].to_vec(),
            "super" => [&own[..own.len() - 1], &path[1..]].concat(),
            "self" => [own, &path[1..]].concat(),
            _ => [own, &path[..]].concat(),
        };
        while !full.is_empty() && !modules.contains(&full) {
            full.pop();
        }
        if !full.is_empty() && full != *own {
            imports.insert(full);
        }
    }
    imports
}

/// For each file or folder, those beside it that it uses. A `mod.rs` counts as one more file in its folder.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let sources = sources();
    let modules = sources.iter().map(|source| source.module.clone()).collect();
    let mut dependencies = BTreeMap::<_, BTreeSet<_>>::new();
    for source in &sources {
        for import in imports(source, &modules) {
            let shared = source
                .module
                .iter()
                .zip(&import)
                .take_while(|(one, other)| one == other)
                .count();
            let neighbour = |module: &Module| match module.get(..=shared) {
                Some(start) => start.join("/"),
                None => format!("{}/mod", module.join("/")),
            };
            dependencies
                .entry(neighbour(&source.module))
                .or_default()
                .insert(neighbour(&import));
        }
    }
    dependencies
}

#[test]
fn imports_point_down_the_layers() {
    let dependencies = dependencies();
    assert!(dependencies["cli"].contains("daemon"));
    let depth = |layer: &str| LAYERS.iter().position(|known| *known == layer).unwrap();
    for (layer, used) in dependencies.iter().filter(|(name, _)| !name.contains('/')) {
        for other in used {
            assert!(depth(layer) < depth(other), "{layer} imports {other}");
        }
    }
}

#[test]
fn no_imports_form_a_circle() {
    let mut left = dependencies();
    assert!(left["cli/dispatch"].contains("cli/parse"));
    while let Some(leaf) = left
        .keys()
        .find(|name| left[*name].iter().all(|used| !left.contains_key(used)))
        .cloned()
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "there is a circle among {left:#?}");
}

#[test]
fn a_host_is_named_only_in_its_folder_and_the_table() {
    for host in table::ALL {
        let facts = host.facts;
        let mut names = vec![facts.name, facts.title, facts.home_variable];
        names.extend(facts.run_variables.iter().chain(facts.aliases));
        names.extend(facts.dependents.iter().map(|dependent| dependent.family));
        for source in sources() {
            if source.module[0] == "hosts"
                && source
                    .module
                    .get(1)
                    .is_some_and(|name| name == facts.name || name == "table")
            {
                continue;
            }
            // A folder has to be declared.
            let text = source
                .text
                .replace(&format!("mod {};", facts.name), "")
                .to_lowercase();
            for name in &names {
                let starts_a_word =
                    |(at, _): (usize, &str)| !text[..at].ends_with(char::is_alphabetic);
                let is_named = text.match_indices(&name.to_lowercase()).any(starts_a_word);
                assert!(!is_named, "{:?} names {name}", source.module);
            }
        }
    }
}

#[test]
fn each_kind_of_plumbing_stays_in_its_folder() {
    let owners = [
        ("println!", "cli"),
        ("process::exit", "cli"),
        ("chrono", "time"),
        ("jiff", "time"),
        ("clap", "cli"),
    ];
    for source in sources() {
        for (word, owner) in owners {
            assert!(
                source.module[0] == owner || !source.text.contains(word),
                "{:?} uses {word}",
                source.module
            );
        }
        if source.module[0] == "task" {
            assert_lacks(&source.text, "files::");
            assert_lacks(&source.text, "clock::now");
        }
        if ["watcher", "workload", "pool", "agenda"]
            .contains(&source.module.last().unwrap().as_str())
        {
            assert_lacks(&source.text, "hosts");
        }
    }
}
