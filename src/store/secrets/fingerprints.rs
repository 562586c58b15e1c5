//! Lets a later process tell whether it has the same secrets as a task had, after a reboot has taken them from memory.
//!
//! Whatever tells sameness can also test a guess. So each value has a tag that is salted, slow to make, and too short to
//! single out one of many guesses.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt};

use argon2::{Algorithm, Argon2, Params, Version};
use serde::{Deserialize, Serialize};

use crate::task::environment::Secrets;

const MEMORY_KIB: u32 = 4096;
const TAG_BYTES: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Fingerprints {
    salt: String,
    tags: BTreeMap<String, [u8; TAG_BYTES]>,
}

fn tag(salt: &str, name: &str, value: &OsStr) -> [u8; TAG_BYTES] {
    let params = Params::new(MEMORY_KIB, 1, 1, None).expect("these are in range");
    let mut hash = [0; 32];
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
        .hash_password_into(
            value.as_bytes(),
            format!("delay seal {salt} {name}").as_bytes(),
            &mut hash,
        )
        .expect("the salt is long enough, and no variable is too long");
    std::array::from_fn(|at| hash[at])
}

impl Fingerprints {
    pub fn new(secrets: &Secrets) -> Self {
        let salt = format!("{:032x}", fastrand::u128(..));
        let tags = secrets
            .iter()
            .map(|(name, value)| (name.clone(), tag(&salt, name, value)))
            .collect();
        Self { salt, tags }
    }

    pub fn add(&mut self, name: &str, value: &OsStr) {
        self.tags.insert(name.into(), tag(&self.salt, name, value));
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.tags.keys()
    }

    pub fn fits(&self, name: &str, value: &OsStr) -> bool {
        self.tags
            .get(name)
            .is_some_and(|sealed| *sealed == tag(&self.salt, name, value))
    }
}
