//! Durations as Service Bus keeps them: a count of 100 ns ticks, compared by value.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const MILLISECOND: i64 = 10_000;
const SECOND: i64 = 1000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

type Units = &'static [(&'static str, i64)];
// Azure counts a year as 365 days and a month as 30.
const ISO_DATE_UNITS: Units = &[("Y", 365 * DAY), ("M", 30 * DAY), ("W", 7 * DAY), ("D", DAY)];
const ISO_TIME_UNITS: Units = &[("H", HOUR), ("M", MINUTE), ("S", SECOND)];
const SHORT_UNITS: Units = &[("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", MILLISECOND)];

/// A duration that is never negative. Reads `PT30S` and `30s`; prints as Azure does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeSpan(i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeSpanError {
    #[error("is not a duration: write it like 30s, 5m, 1h30m or 14d, or in ISO 8601 like PT30S or P14D")]
    Malformed,
    #[error("is longer than Service Bus can count: leave it out for \"never\", or use at most {}", TimeSpan::MAX)]
    TooLong,
}

impl TimeSpan {
    /// Azure's "never".
    pub const MAX: Self = Self(i64::MAX);

    pub const fn seconds(count: u32) -> Self {
        Self(count as i64 * SECOND)
    }

    pub const fn minutes(count: u16) -> Self {
        Self(count as i64 * MINUTE)
    }

    pub const fn days(count: u16) -> Self {
        Self(count as i64 * DAY)
    }

    pub const fn ticks(self) -> i64 {
        self.0
    }

    pub const fn as_millis(self) -> i64 {
        self.0 / MILLISECOND
    }

    pub const fn to_duration(self) -> std::time::Duration {
        std::time::Duration::new((self.0 / SECOND) as u64, (self.0 % SECOND) as u32 * 100)
    }
}

impl FromStr for TimeSpan {
    type Err = TimeSpanError;

    fn from_str(text: &str) -> Result<Self, TimeSpanError> {
        let ticks = match text.strip_prefix('P') {
            None => sum(text, SHORT_UNITS)?,
            Some(iso) => match iso.split_once('T') {
                None => sum(iso, ISO_DATE_UNITS)?,
                Some(("", time)) => sum(time, ISO_TIME_UNITS)?,
                Some((date, time)) => sum(date, ISO_DATE_UNITS)? + sum(time, ISO_TIME_UNITS)?,
            },
        };
        i64::try_from(ticks).map(Self).map_err(|_| TimeSpanError::TooLong)
    }
}

/// Adds up one or more `<number><unit>` terms, whose units must come in the order of `units`.
fn sum(mut text: &str, units: Units) -> Result<i128, TimeSpanError> {
    let mut remaining_units = units.iter();
    let mut total = 0;
    loop {
        let unit_start = text.find(|c: char| c.is_ascii_alphabetic()).ok_or(TimeSpanError::Malformed)?;
        let (number, rest) = text.split_at(unit_start);
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let (_, unit_ticks) = remaining_units.find(|(name, _)| *name == unit).ok_or(TimeSpanError::Malformed)?;
        total += scale(number, *unit_ticks)?;
        if rest.is_empty() {
            return Ok(total);
        }
        text = rest;
    }
}

fn scale(number: &str, unit_ticks: i64) -> Result<i128, TimeSpanError> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if [whole, fraction].iter().any(|digits| digits.is_empty() || !digits.bytes().all(|b| b.is_ascii_digit())) {
        return Err(TimeSpanError::Malformed);
    }
    let value = |digits: &str| digits.parse::<u64>().map(i128::from).map_err(|_| TimeSpanError::TooLong);
    let fraction = &fraction[..fraction.len().min(18)];
    let unit_ticks = i128::from(unit_ticks);
    Ok(value(whole)? * unit_ticks + value(fraction)? * unit_ticks / 10_i128.pow(fraction.len() as u32))
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (days, time) = (self.0 / DAY, self.0 % DAY);
        f.write_str("P")?;
        if days > 0 {
            write!(f, "{days}D")?;
            if time == 0 {
                return Ok(());
            }
        }
        f.write_str("T")?;
        for (count, unit) in [(time / HOUR, 'H'), (time % HOUR / MINUTE, 'M')] {
            if count > 0 {
                write!(f, "{count}{unit}")?;
            }
        }
        if time % MINUTE > 0 || time == 0 {
            let seconds = format!("{}.{:07}", time % MINUTE / SECOND, time % SECOND);
            write!(f, "{}S", seconds.trim_end_matches('0').trim_end_matches('.'))?;
        }
        Ok(())
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = TimeSpanError;

    fn try_from(text: String) -> Result<Self, TimeSpanError> {
        text.parse()
    }
}

impl From<TimeSpan> for String {
    fn from(span: TimeSpan) -> Self {
        span.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn every_spelling_prints_as_azure_returns_it() {
        for (written, returned) in [
            ("PT60S", "PT1M"),
            ("60s", "PT1M"),
            ("1h30m", "PT1H30M"),
            ("1.5h", "PT1H30M"),
            ("1s500ms", "PT1.5S"),
            ("14d", "P14D"),
            ("P2W", "P14D"),
            ("PT10S", "PT10S"),
            ("PT0S", "PT0S"),
            ("P1Y2M3DT3H11M2S", "P428DT3H11M2S"),
            ("P10675199DT2H48M5.4775807S", "P10675199DT2H48M5.4775807S"),
        ] {
            assert_eq!(written.parse::<TimeSpan>().unwrap().to_string(), returned, "{written}");
        }
    }

    #[test]
    fn what_is_not_a_duration_is_refused() {
        for text in
            ["", "P", "PT", "P1DT", "30", "-5s", "PT-5S", "5s1m", "1m1m", "PT1D", "5M", "1.s", "5 s", "00:01:00"]
        {
            assert_eq!(text.parse::<TimeSpan>(), Err(TimeSpanError::Malformed), "{text:?}");
        }
        for text in ["P10675199DT2H48M5.4775808S", "99999999999999999999999d", "P18446744073709551615Y"] {
            assert_eq!(text.parse::<TimeSpan>(), Err(TimeSpanError::TooLong), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn printing_then_parsing_keeps_every_tick(ticks in 0..=i64::MAX, coarseness in 0..13_u32) {
            let span = TimeSpan(ticks - ticks % 10_i64.pow(coarseness));
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }

        #[test]
        fn whatever_parses_prints_as_an_equal_value(text in "P?([0-9.]{0,21}[YMWDTHSdhmsé]{0,2}){0,4}") {
            if let Ok(span) = text.parse::<TimeSpan>() {
                prop_assert_eq!(span.to_string().parse(), Ok(span));
            }
        }
    }
}
