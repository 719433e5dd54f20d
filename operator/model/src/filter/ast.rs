//! The parsed form. Chains of one precedence are lists, so a tree is only as deep as its text nests.

use super::{SystemProperty, Value};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Condition {
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Compare(Expression, Comparison, Expression),
    IsNull(Property),
    Exists(Property),
    In(Expression, Vec<Expression>),
    Like { text: Expression, pattern: Expression, escape: Option<Expression> },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expression {
    Constant(Value<'static>),
    Property(Property),
    NewId,
    Signed { negative: bool, operand: Box<Expression> },
    Chain(Box<Expression>, Vec<(Arithmetic, Expression)>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Property {
    System(SystemProperty),
    User(String),
    /// `property(name)`: the user property whose name an expression gives.
    Computed(Box<Expression>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Statement {
    SetSystem(SystemProperty, Expression),
    SetUser(String, Expression),
    Remove(String),
}
