//! Operators on values, bound as C# binds them. A null operand makes the result unknown.

use std::cmp::Ordering;

use super::ast::{Arithmetic, Comparison};
use super::{EvalError, MAX_STRING_BYTES, Value};

fn mismatch(operator: &'static str, left: &Value<'_>, right: &Value<'_>) -> EvalError {
    EvalError::Operands { operator, left: left.type_name(), right: right.type_name() }
}

impl Comparison {
    pub(super) fn apply(self, left: &Value<'_>, right: &Value<'_>) -> Result<Option<bool>, EvalError> {
        let equality = matches!(self, Self::Equal | Self::NotEqual);
        let order = match (left, right) {
            (Value::Null, _) | (_, Value::Null) => return Ok(None),
            (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
            (Value::Int(left), Value::Int(right))
            | (Value::Timestamp(left), Value::Timestamp(right))
            | (Value::TimeSpan(left), Value::TimeSpan(right)) => Some(left.cmp(right)),
            (Value::Bool(left), Value::Bool(right)) if equality => Some(left.cmp(right)),
            (Value::Uuid(left), Value::Uuid(right)) if equality => Some(left.cmp(right)),
            _ => match left.as_float().zip(right.as_float()) {
                Some((left, right)) => left.partial_cmp(&right),
                None => return Err(mismatch(self.symbol(), left, right)),
            },
        };
        Ok(Some(match self {
            Self::Equal => order.is_some_and(Ordering::is_eq),
            Self::NotEqual => !order.is_some_and(Ordering::is_eq),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        }))
    }
}

impl Arithmetic {
    pub(super) fn apply(self, left: &Value<'_>, right: &Value<'_>) -> Result<Value<'static>, EvalError> {
        let mismatch = || mismatch(self.symbol(), left, right);
        match (left, self, right) {
            (Value::Null, _, _) | (_, _, Value::Null) => Ok(Value::Null),
            (Value::Int(left), _, Value::Int(right)) => self.on_integers(*left, *right).map(Value::Int),
            (Value::Timestamp(left), Self::Subtract, Value::Timestamp(right))
            | (Value::TimeSpan(left), Self::Add | Self::Subtract, Value::TimeSpan(right)) => {
                self.on_integers(*left, *right).map(Value::TimeSpan)
            }
            (Value::Timestamp(left), Self::Add | Self::Subtract, Value::TimeSpan(right)) => {
                self.on_integers(*left, *right).map(Value::Timestamp)
            }
            (Value::String(_), Self::Add, _) | (_, Self::Add, Value::String(_)) => {
                let (left, right) = left.as_text().zip(right.as_text()).ok_or_else(mismatch)?;
                // Without a bound, an action that doubles a string in each statement would exhaust memory.
                if left.len() + right.len() > MAX_STRING_BYTES {
                    return Err(EvalError::StringTooLong);
                }
                Ok(Value::String([left, right].concat().into()))
            }
            _ => {
                let (left, right) = left.as_float().zip(right.as_float()).ok_or_else(mismatch)?;
                Ok(Value::Float(self.on_floats(left, right)))
            }
        }
    }

    fn on_integers(self, left: i64, right: i64) -> Result<i64, EvalError> {
        let result = match self {
            Self::Divide | Self::Remainder if right == 0 => return Err(EvalError::DivisionByZero),
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            Self::Remainder => left.checked_rem(right),
        };
        result.ok_or(EvalError::Overflow { operator: self.symbol() })
    }

    fn on_floats(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        }
    }
}

pub(super) fn signed(negative: bool, operand: Value<'_>) -> Result<Value<'_>, EvalError> {
    let sign = if negative { Arithmetic::Subtract } else { Arithmetic::Add };
    match operand {
        Value::Null => Ok(Value::Null),
        Value::Int(value) => sign.on_integers(0, value).map(Value::Int),
        Value::TimeSpan(millis) => sign.on_integers(0, millis).map(Value::TimeSpan),
        Value::Float(value) => Ok(Value::Float(if negative { -value } else { value })),
        _ => Err(EvalError::Operand { operator: sign.symbol(), operand: operand.type_name() }),
    }
}
