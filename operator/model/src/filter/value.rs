//! The values that expressions work on.

use std::borrow::Cow;
use std::fmt;

/// The value of a property or an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// Also stands for SQL's unknown.
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Cow<'a, str>),
    /// Milliseconds since the Unix epoch, as in AMQP.
    Timestamp(i64),
    /// Milliseconds.
    TimeSpan(i64),
    /// In network byte order, as in AMQP.
    Uuid([u8; 16]),
    /// A type that no operator takes, such as binary. It exists and is not null.
    Other,
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::String(text) => Value::String(Cow::Owned(text.into_owned())),
            Self::Timestamp(millis) => Value::Timestamp(millis),
            Self::TimeSpan(millis) => Value::TimeSpan(millis),
            Self::Uuid(bytes) => Value::Uuid(bytes),
            Self::Other => Value::Other,
        }
    }

    /// The same value, without copying a string.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::String(text) => Value::String(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a floating-point number",
            Self::String(_) => "a string",
            Self::Timestamp(_) => "a timestamp",
            Self::TimeSpan(_) => "a time span",
            Self::Uuid(_) => "a GUID",
            Self::Other => "a value of a type that rules cannot read",
        }
    }

    /// A number, promoted to floating point as C# does.
    pub(super) fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(*value as f64),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    /// The value as text, if it has a text form.
    pub(super) fn as_text(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Null | Self::Other => return None,
            Self::String(text) => Cow::Borrowed(text),
            Self::Bool(value) => Cow::Borrowed(if *value { "True" } else { "False" }),
            Self::Int(value) => value.to_string().into(),
            Self::Float(value) => value.to_string().into(),
            Self::Timestamp(millis) => jiff::Timestamp::from_millisecond(*millis).ok()?.to_string().into(),
            Self::TimeSpan(millis) => TimeSpan(*millis).to_string().into(),
            Self::Uuid(bytes) => uuid::Uuid::from_bytes(*bytes).to_string().into(),
        })
    }

    /// The value in the type of `model`, if it converts implicitly. Types that have no literal convert from strings.
    pub(super) fn converted_like(&self, model: &Value<'_>) -> Option<Value<'static>> {
        match (self, model) {
            (Self::Int(_), Value::Float(_)) => self.as_float().map(Value::Float),
            (Self::Uuid(_), Value::String(_)) => self.as_text().map(|text| Value::String(text).into_owned()),
            (Self::String(text), Value::Uuid(_)) => text.parse().ok().map(|id| Value::Uuid(uuid::Uuid::into_bytes(id))),
            (Self::String(text), Value::TimeSpan(_)) => TimeSpan::parse(text).map(|span| Value::TimeSpan(span.0)),
            (Self::String(text), Value::Timestamp(_)) => {
                text.parse().ok().map(|time| Value::Timestamp(jiff::Timestamp::as_millisecond(time)))
            }
            _ => (std::mem::discriminant(self) == std::mem::discriminant(model)).then(|| self.clone().into_owned()),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(Cow::Borrowed(text))
    }
}

/// Milliseconds, written as .NET writes them: `[days.]hours:minutes:seconds[.fraction]`.
struct TimeSpan(i64);

impl TimeSpan {
    fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str, below: i64| {
            digits.parse::<i64>().ok().filter(|value| *value < below && digits.bytes().all(|b| b.is_ascii_digit()))
        };
        let (hours, rest) = text.split_once(':')?;
        let (days, hours) = hours.split_once('.').unwrap_or(("0", hours));
        let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
        let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
        let hours = number(days, 10_675_199)? * 24 + number(hours, 24)?;
        let seconds = (hours * 60 + number(minutes, 60)?) * 60 + number(seconds, 60)?;
        let ticks = number(&format!("{fraction:0<7}"), 10_000_000).filter(|_| fraction.len() <= 7)?;
        Some(Self(seconds * 1000 + ticks / 10_000))
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, millis) = (self.0.unsigned_abs() / 1000, self.0.unsigned_abs() % 1000);
        if self.0 < 0 {
            f.write_str("-")?;
        }
        if seconds >= 86_400 {
            write!(f, "{}.", seconds / 86_400)?;
        }
        write!(f, "{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)?;
        if millis > 0 {
            write!(f, ".{millis:03}0000")?;
        }
        Ok(())
    }
}
