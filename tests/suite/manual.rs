//! Runs the examples in the README and the docs.

use crate::support::repository;

/// The one `sh` block of a page that holds `part`.
pub fn example(page: &str, part: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let [block] = blocks.filter(|block| block.contains(part)).collect::<Vec<_>>()[..] else {
        panic!("{page} needs one example with {part:?}")
    };
    block.into()
}
