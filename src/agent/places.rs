//! The places that a woken turn is kept from, under every name that leads to them.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    sync::OnceLock,
};

use crate::sys::files;

/// As many as the system follows.
const MAX_LINKS: usize = 40;
/// How deep in a folder of settings a link is looked for.
const LINK_DEPTH: usize = 4;
/// Through these, any file has a second name, and any process's secrets can be read.
const PROCESS_FOLDERS: [&str; 2] = ["/proc", "/dev/fd"];

/// What sets the hosts up, and with them the gate.
#[derive(Clone)]
pub struct Settings {
    /// Whether a path is a setting by its name alone, wherever it is.
    pub is_named: fn(&Path) -> bool,
    /// The settings in use here: files, and folders with all that they hold.
    pub paths: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Places {
    /// The host's current directory.
    dir: PathBuf,
    private: Vec<PathBuf>,
    settings: Settings,
    /// The settings under all their names, which takes a walk that only a write needs.
    found: OnceLock<Found>,
}

#[derive(Clone, Default)]
struct Found {
    names: Vec<PathBuf>,
    /// The files that have hard links, by device and inode.
    shared: Vec<(u64, u64)>,
}

/// Without `.` and `..`, by its letters alone.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

/// `path` with the first link in it replaced by that link's target, which need not exist.
fn one_link_on(path: &Path) -> Option<PathBuf> {
    let mut parts = path.components();
    let mut so_far = PathBuf::new();
    while let Some(part) = parts.next() {
        so_far = tidied(&so_far.join(part));
        if let Ok(target) = fs::read_link(&so_far) {
            return Some(files::parent(&so_far).join(target).join(parts.as_path()));
        }
    }
    None
}

/// The ways in which a host might read `path`.
fn spellings(path: &Path, dir: &Path) -> Vec<PathBuf> {
    let trimmed = PathBuf::from(path.to_string_lossy().trim());
    let mut spellings = vec![
        dir.join(path),
        dir.join(&trimmed),
        dir.join(files::with_home(&trimmed)),
    ];
    // A host may take out `..` before the system follows any link, or leave both to the system.
    spellings.extend(
        spellings
            .iter()
            .map(|path| tidied(path))
            .collect::<Vec<_>>(),
    );
    spellings.sort();
    spellings.dedup();
    spellings
}

/// Each name that `path` has on the way to what it leads to.
fn way(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::iter::successors(Some(path), |path| one_link_on(path))
        .take(MAX_LINKS)
        .map(|name| tidied(&name))
}

/// What an absolute `path` leads to, which need not exist.
pub fn target(path: &Path) -> PathBuf {
    way(path.into()).last().expect("a way has its start")
}

fn names(path: &Path, dir: &Path) -> Vec<PathBuf> {
    spellings(path, dir)
        .into_iter()
        .flat_map(way)
        .map(|name| folded(&name))
        .collect()
}

/// Some file systems take a name in any letter case.
fn folded(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

fn is_under(names: &[PathBuf], folders: &[PathBuf]) -> bool {
    names
        .iter()
        .any(|name| folders.iter().any(|folder| name.starts_with(folder)))
}

fn shared_file(path: &Path) -> Option<(u64, u64)> {
    let file = fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.nlink() > 1)?;
    Some((file.dev(), file.ino()))
}

impl Places {
    pub fn new(dir: &Path, store: &Path, settings: Settings) -> Self {
        let mut private = names(store, dir);
        private.extend(PROCESS_FOLDERS.map(PathBuf::from));
        Self {
            dir: dir.into(),
            private,
            settings,
            found: OnceLock::new(),
        }
    }

    /// Whether `path` is in the store, or in a folder that shows running processes.
    pub fn is_private(&self, path: &Path) -> bool {
        is_under(&names(path, &self.dir), &self.private)
    }

    /// Whether a search of `folder` would come to a private place.
    pub fn reaches_private(&self, folder: &Path) -> bool {
        self.is_private(folder) || is_under(&self.private, &names(folder, &self.dir))
    }

    /// Every file that a write to `path` could end up in.
    pub fn targets(&self, path: &Path) -> Vec<PathBuf> {
        spellings(path, &self.dir)
            .iter()
            .map(|path| target(path))
            .collect()
    }

    pub fn is_setting(&self, path: &Path) -> bool {
        let found = self.found.get_or_init(|| self.find_settings());
        let names = names(path, &self.dir);
        names.iter().any(|name| (self.settings.is_named)(name))
            || is_under(&names, &found.names)
            || shared_file(&self.dir.join(path)).is_some_and(|file| found.shared.contains(&file))
    }

    fn find_settings(&self) -> Found {
        let mut found = Found::default();
        for root in &self.settings.paths {
            found.names.extend(names(root, &self.dir));
            found.shared.extend(shared_file(root));
            let walk = ignore::WalkBuilder::new(root)
                .standard_filters(false)
                .max_depth(Some(LINK_DEPTH))
                .build();
            for entry in walk.flatten() {
                if entry.path_is_symlink() {
                    found.names.extend(names(entry.path(), &self.dir));
                }
                if entry.depth() == 1 {
                    found.shared.extend(shared_file(entry.path()));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// A home with a store, and a folder of settings whose files are kept elsewhere.
    fn home() -> (tempfile::TempDir, Places) {
        let home = tempfile::tempdir().unwrap();
        let at = |name: &str| home.path().join(name);
        for folder in ["state/store", "config", "dotfiles/skills", "work/deep"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::write(at("config/hard.json"), "").unwrap();
        fs::hard_link(at("config/hard.json"), at("dotfiles/hard.json")).unwrap();
        let links = [
            ("config/settings.json", "../dotfiles/settings.json"),
            ("config/skills", "../dotfiles/skills"),
            ("work/dangling", "../config/new.json"),
            ("work/into-store", "../state/store"),
            ("work/down", "deep/../deep"),
            ("work/loop", "loop"),
        ];
        for (link, target) in links {
            symlink(target, at(link)).unwrap();
        }
        let settings = Settings {
            is_named: |path| path.ends_with(".mcp.json"),
            paths: vec![at("config")],
        };
        let places = Places::new(&at("work"), &at("state/store"), settings);
        (home, places)
    }

    #[test]
    fn a_setting_is_known_under_every_name() {
        let (_home, places) = home();
        let settings = [
            "../config/settings.json",
            "../dotfiles/settings.json",
            "../dotfiles/skills/new/hooks.json",
            "../dotfiles/hard.json",
            "dangling",
            " ../config/settings.json\n",
            "../CONFIG/Settings.json",
            "missing/../../config/x",
            "into-store/../../config/x",
            "deep/.MCP.json",
        ];
        for path in settings {
            assert!(places.is_setting(Path::new(path)), "{path}");
        }
        for path in [
            "notes",
            "../dotfiles/vimrc",
            "down/file",
            "loop",
            "../config-notes",
        ] {
            assert!(!places.is_setting(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn no_name_leads_into_the_store() {
        let (_home, places) = home();
        for path in [
            "into-store/pending",
            "../state/store",
            "/proc/self/cwd/x",
            "/dev/fd/3",
        ] {
            assert!(places.is_private(Path::new(path)), "{path}");
        }
        for folder in ["..", "../state", "/", "into-store/..", "into-store"] {
            assert!(places.reaches_private(Path::new(folder)), "{folder}");
        }
        for folder in ["", "deep", "../dotfiles", "../state/other"] {
            assert!(!places.reaches_private(Path::new(folder)), "{folder}");
        }
    }
}
