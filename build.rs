//! Links the unwinder statically where that is possible. Loading `libgcc_s.so` would take a tenth of a zero wait.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_gnu = env::var("TARGET")
        .is_ok_and(|target| target.ends_with("linux-gnu") && env::var("HOST") == Ok(target));
    let found = Command::new("cc")
        .arg("-print-file-name=libgcc_eh.a")
        .output();
    if is_native_gnu
        && found.is_ok_and(|found| {
            Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute()
        })
    {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
