//! Seeded property tests of the parsers.

use std::time::Duration;

use delay::{
    syntax::Syntax,
    time::{clock::Time, duration, notice},
    wait::{schedule::Answer, verdict},
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Deserializer, Value, json};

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
    let pieces: Vec<_> = pieces.split('|').collect();
    let piece = prop_oneof![
        4 => prop::sample::select(pieces).prop_map(String::from),
        2 => "[0-9]{1,12}",
        1 => ".{0,3}",
    ];
    prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

const TIME_PIECES: &str = concat!(
    " |:|.|,|-|+|/|@|T|Z|P|h|m|M|s|ms|d|e|am|pm|in |jan|mon|",
    "UTC|(Europe/Berlin)|2027-01-|tomorrow|resets ",
);
const VERDICT_PIECES: &str = concat!(
    r#"{|}|"Success":|"Cancelled":|"Message":|true|false|"true"|"|,| |\|"#,
    r#"{"Success":true}|{"Success":false}"#,
);

/// Whether a whole JSON object, starting anywhere in `text`, says that it succeeded.
fn holds_a_true_verdict(text: &str) -> bool {
    let object_at = |at: usize| {
        Deserializer::from_str(&text[at..])
            .into_iter::<Value>()
            .next()?
            .ok()
    };
    let is_true = |value: &Value| value == true || value == "true";
    text.match_indices('{')
        .filter_map(|(at, _)| object_at(at))
        .any(|object| is_true(&object["Success"]) && !is_true(&object["Cancelled"]))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_makes_a_time_parser_panic(text in pieces(TIME_PIECES)) {
        let now = Time::from_unix_seconds(1_798_887_600).unwrap();
        if let Ok(span) = duration::parse(&text) {
            prop_assert!(span.as_secs() < 1_000_000_000);
        }
        if let Ok(reading) = notice::parse(&text, now, Syntax::Flags) {
            prop_assert!(reading.time >= now);
        }
    }

    #[test]
    fn a_printed_duration_reads_back(millis in 0..40_000_000_000_u64) {
        let printed = duration::exact(Duration::from_millis(millis));
        let read = duration::parse(&printed).unwrap();
        prop_assert_eq!((read.as_micros() + 500) / 1000, u128::from(millis));
    }

    #[test]
    fn only_a_whole_true_verdict_is_success(text in pieces(VERDICT_PIECES)) {
        if verdict::read(&text).is_ok_and(|verdict| verdict.answer == Answer::Passed) {
            prop_assert!(holds_a_true_verdict(&text));
        }
    }

    #[test]
    fn a_verdict_that_is_cut_off_is_never_success(
        message in ".{0,30}",
        cut in any::<prop::sample::Index>(),
    ) {
        let whole = json!({ "Success": true, "Message": message }).to_string();
        prop_assert_eq!(verdict::read(&whole).unwrap().answer, Answer::Passed);
        let end = whole.floor_char_boundary(cut.index(whole.len()));
        prop_assert!(verdict::read(&whole[..end]).is_err());
    }
}
