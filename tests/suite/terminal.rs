//! What a person sees in a real terminal.

use crate::support::{World, assert_has, assert_lacks, terminal::Terminal};

#[test]
#[ignore = "needs tmux: run scripts/test"]
fn a_bar_replaces_the_heartbeats() {
    let world = World::new();
    let terminal = Terminal::open(
        &world,
        100,
        "delay --now --every 1s --attempts 500 --action go -- test -e go; cat",
    );
    let screen = terminal.shows(&world, "the check exited 1");
    assert_has(&screen, "left, until");
    assert_has(&screen, "/500");
    world.write("go", "");
    assert_eq!(terminal.shows(&world, "Action").trim(), "Action: go");
}

#[test]
#[ignore = "needs tmux: run scripts/test"]
fn list_fits_the_width_and_colour_follows_no_color() {
    let world = World::unwatched();
    world
        .delay(&format!(
            "cancel {}",
            world.add(&format!("4m --action {}", "長い".repeat(90)))
        ))
        .exits(0);
    let shown = |variable: &str| {
        let terminal = Terminal::open(&world, 70, &format!("{variable} delay list; echo end; cat"));
        assert_eq!(terminal.shows(&world, "end\n").trim().lines().count(), 3);
        terminal.tmux(&world, &["capture-pane", "-pe"])
    };
    assert_has(shown(""), "\x1b[");
    assert_lacks(shown("NO_COLOR=1"), "\x1b[");
}
