//! A real terminal, in a private tmux server.

use std::path::PathBuf;

use super::{World, until};

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    pub fn open(world: &World, width: u32, shell_line: &str) -> Self {
        let terminal = Self {
            socket: world.root.join(format!("run/tmux{}", fastrand::u32(..))),
        };
        terminal.tmux(
            world,
            &[
                "new-session",
                "-d",
                "-x",
                &width.to_string(),
                "-y",
                "60",
                shell_line,
            ],
        );
        terminal
    }

    pub fn tmux(&self, world: &World, arguments: &[&str]) -> String {
        world
            .spawn(
                world
                    .command("tmux")
                    .args(["-u", "-f", "/dev/null", "-S"])
                    .arg(&self.socket)
                    .args(arguments),
            )
            .finish()
            .out
    }

    pub fn screen(&self, world: &World) -> String {
        self.tmux(world, &["capture-pane", "-p"])
    }

    #[track_caller]
    pub fn shows(&self, world: &World, part: &str) -> String {
        until(&format!("the terminal shows {part:?}"), || {
            Some(self.screen(world)).filter(|screen| screen.contains(part))
        })
    }

    pub fn press(&self, world: &World, key: &str) {
        self.tmux(world, &["send-keys", key]);
    }
}
