//! Seeded property tests of the parsers.

use delay::{
    time::{clock::Time, duration, instant},
    wait::{schedule::Answer, verdict},
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` and `PROPTEST_CASES` ask for others.
pub fn seeded() -> Config {
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    Config {
        rng_seed: if config.rng_seed == RngSeed::Random {
            RngSeed::Fixed(1)
        } else {
            config.rng_seed
        },
        ..config
    }
}

fn pieces(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop_oneof![4 => prop::sample::select(pieces.split('|').collect::<Vec<_>>()).prop_map(String::from), 2 => "[0-9]{1,12}", 1 => ".{0,3}"];
    prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_makes_a_time_parser_panic(text in pieces(" |:|.|,|-|+|/|@|T|Z|P|h|m|M|s|ms|d|e|am|pm|in |jan|mon|UTC|(Europe/Berlin)|2027-01-|tomorrow|resets ")) {
        let now = Time::from_unix_seconds(1_798_887_600).unwrap();
        prop_assert!(duration::parse(&text).ok().is_none_or(|span| span.as_secs() < 1_000_000_000));
        prop_assert!(instant::parse(&text, now, delay::syntax::Syntax::Flags).ok().is_none_or(|reading| reading.time >= now));
    }

    #[test]
    fn a_printed_duration_reads_back(millis in 0..40_000_000_000_u64) {
        let read = duration::parse(&duration::exact(std::time::Duration::from_millis(millis))).unwrap();
        prop_assert_eq!((read.as_micros() + 500) / 1000, u128::from(millis));
    }

    #[test]
    fn only_a_whole_true_verdict_is_success(text in pieces(r#"{|}|"Success":|"Cancelled":|"Message":|true|false|"true"|"|,| |\|{"Success":true}|{"Success":false}"#)) {
        if verdict::read(&text).is_ok_and(|verdict| verdict.answer == Answer::Passed) {
            let objects = text.match_indices('{').filter_map(|(at, _)| serde_json::Deserializer::from_str(&text[at..]).into_iter::<serde_json::Value>().next()?.ok());
            let is_true = |value: &serde_json::Value| value == true || value == "true";
            let has_verdict = objects.into_iter().any(|object| is_true(&object["Success"]) && !is_true(&object["Cancelled"]));
            prop_assert!(has_verdict);
        }
    }

    #[test]
    fn a_verdict_that_is_cut_off_is_never_success(message in ".{0,30}", cut in any::<prop::sample::Index>()) {
        let whole = serde_json::json!({ "Success": true, "Message": message }).to_string();
        prop_assert_eq!(verdict::read(&whole).unwrap().answer, Answer::Passed);
        prop_assert!(verdict::read(&whole[..whole.floor_char_boundary(cut.index(whole.len()))]).is_err());
    }
}
