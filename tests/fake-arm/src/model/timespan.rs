//! .NET's `TimeSpan` in its ISO 8601 form, which is how Service Bus reads and rewrites durations.

use std::fmt;

const SECOND: i64 = 10_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// Ticks of 100 ns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimeSpan(i64);

impl TimeSpan {
    pub const TICK: Self = Self(1);
    pub const MAX: Self = Self(i64::MAX);

    pub const fn seconds(count: i64) -> Self {
        Self(count * SECOND)
    }

    pub const fn minutes(count: i64) -> Self {
        Self(count * MINUTE)
    }

    pub const fn days(count: i64) -> Self {
        Self(count * DAY)
    }

    /// A year is 365 days and a month 30. Weeks are not part of the format.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('P').filter(|rest| !rest.is_empty() && !rest.ends_with('T'))?;
        let (date, time) = text.split_once('T').unwrap_or((text, ""));
        let date = sum(date, [('Y', 365 * DAY), ('M', 30 * DAY), ('D', DAY)])?;
        let time = sum(time, [('H', HOUR), ('M', MINUTE), ('S', SECOND)])?;
        date.checked_add(time).map(Self)
    }
}

fn sum(mut text: &str, units: [(char, i64); 3]) -> Option<i64> {
    let mut total = 0i64;
    for (letter, ticks) in units {
        let Some((number, rest)) = text.split_once(letter) else { continue };
        let (whole, fraction) = number.split_once('.').filter(|_| letter == 'S').unwrap_or((number, "0"));
        if ![whole, fraction].iter().all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())) {
            return None;
        }
        let fraction: i64 = format!("{fraction:0<7.7}").parse().ok()?;
        total = total.checked_add(whole.parse::<i64>().ok()?.checked_mul(ticks)?)?.checked_add(fraction)?;
        text = rest;
    }
    text.is_empty().then_some(total)
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let part = |count: i64, letter: char| if count == 0 { String::new() } else { format!("{count}{letter}") };
        let ticks = self.0;
        write!(out, "P{}", part(ticks / DAY, 'D'))?;
        if ticks % DAY != 0 || ticks == 0 {
            write!(out, "T{}{}", part(ticks % DAY / HOUR, 'H'), part(ticks % HOUR / MINUTE, 'M'))?;
        }
        if ticks % MINUTE != 0 || ticks == 0 {
            let fraction = format!(".{:07}", ticks % SECOND);
            write!(out, "{}{}S", ticks % MINUTE / SECOND, fraction.trim_end_matches('0').trim_end_matches('.'))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn durations_are_rewritten_in_days_and_below() {
        for (sent, returned) in [
            ("P1Y1M1DT1M", "P396DT1M"),
            ("PT90S", "PT1M30S"),
            ("PT48H", "P2D"),
            ("P0D", "PT0S"),
            ("PT10.500000099S", "PT10.5S"),
        ] {
            assert_eq!(TimeSpan::parse(sent).unwrap().to_string(), returned);
        }
        assert_eq!(TimeSpan::MAX.to_string(), "P10675199DT2H48M5.4775807S");
    }

    #[test]
    fn other_notations_and_overflow_are_refused() {
        for text in ["", "P", "PT", "P1DT", "30s", "P1W", "PT1.5M", "PT-1S", "PT1S1M", "P10675199DT2H48M5.4775808S"] {
            assert_eq!(TimeSpan::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_printed_reads_back(ticks in 0..=i64::MAX, unit in prop::sample::select(vec![1, SECOND, HOUR, DAY])) {
            let span = TimeSpan(ticks / unit * unit);
            prop_assert_eq!(TimeSpan::parse(&span.to_string()), Some(span));
        }
    }
}
