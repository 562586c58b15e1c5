//! Tells a process when files in some of the store's folders change.

use std::{
    collections::BTreeSet,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// How often folders are looked at where the system gives no file events.
const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct News {
    /// The names of the files that changed.
    pub names: BTreeSet<String>,
    /// Anything may have changed.
    pub everything: bool,
}

pub struct DirWatch {
    news: Arc<Mutex<News>>,
    events: Option<RecommendedWatcher>,
}

impl DirWatch {
    /// Calls `on_change`, from another thread, whenever there is news.
    pub fn new(folders: Vec<PathBuf>, on_change: impl Fn() + Clone + Send + 'static) -> Self {
        let news = Arc::default();
        let events = listen(&folders, Arc::clone(&news), on_change.clone()).ok();
        if events.is_none() {
            let news = Arc::downgrade(&news);
            thread::spawn(move || poll(&folders, &news, on_change));
        }
        Self { news, events }
    }

    pub fn take(&self) -> News {
        std::mem::take(&mut self.news.lock().expect("no holder panics"))
    }

    pub fn is_polling(&self) -> bool {
        self.events.is_none()
    }
}

fn listen(
    folders: &[PathBuf],
    news: Arc<Mutex<News>>,
    on_change: impl Fn() + Send + 'static,
) -> notify::Result<RecommendedWatcher> {
    let report = move |event: notify::Result<notify::Event>| {
        let mut news = news.lock().expect("no holder panics");
        match event {
            Ok(event) if !event.need_rescan() => {
                news.names.extend(
                    event
                        .paths
                        .iter()
                        .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())),
                );
            }
            _ => news.everything = true,
        }
        drop(news);
        on_change();
    };
    let mut watcher = RecommendedWatcher::new(
        report,
        Config::default().with_event_kinds(EventKindMask::CORE),
    )?;
    folders
        .iter()
        .try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))?;
    Ok(watcher)
}

/// Files here are replaced by renaming, so their folder's time shows every change.
fn poll(folders: &[PathBuf], news: &Weak<Mutex<News>>, on_change: impl Fn()) {
    let mut seen = [Vec::new(), Vec::new()];
    while let Some(news) = news.upgrade() {
        let times: Vec<_> = folders
            .iter()
            .map(|folder| {
                fs::metadata(folder)
                    .and_then(|folder| folder.modified())
                    .ok()
            })
            .collect();
        // Each change is reported twice, since a second one within the clock's grain leaves the time as it is.
        if seen.iter().any(|earlier| *earlier != times) {
            news.lock().expect("no holder panics").everything = true;
            on_change();
        }
        seen.swap(0, 1);
        seen[1] = times;
        drop(news);
        thread::sleep(POLL);
    }
}
