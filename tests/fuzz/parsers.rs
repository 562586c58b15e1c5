//! No text may make a parser panic, give a time in the past, or pass for success without saying so.

#![no_main]

use delay::{
    time::{clock::Time, duration, notice},
    wait::{schedule::Answer, verdict},
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let now = Time::from_unix_seconds(1_798_887_600).unwrap();
    if let Ok(span) = duration::parse(text) {
        assert!(span.as_secs() < 1_000_000_000);
    }
    if let Ok(reading) = notice::parse(text, now, delay::syntax::Syntax::Flags) {
        assert!(reading.time >= now);
    }
    if verdict::read(text).is_ok_and(|verdict| verdict.answer == Answer::Passed) {
        assert!(text.to_lowercase().contains("true") || text.contains("\\u"));
    }
});
