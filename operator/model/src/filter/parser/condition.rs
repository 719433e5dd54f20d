//! Conditions, from the loosest binding to the tightest: OR, AND, NOT, then comparisons and their kin.

use super::{Node, Parsed, Parser, require_expression};
use crate::filter::ast::{Condition, Expression};
use crate::filter::error::quote;
use crate::filter::lexer::Kind;
use crate::filter::like::Pattern;
use crate::filter::{EvalError, ParseError, Value};

impl Parser<'_> {
    /// The whole text as a filter.
    pub fn filter(&mut self) -> Parsed<Condition> {
        if self.peek().kind == Kind::End {
            return Err(self.peek().unexpected("a condition").fix("`1=1` matches every message"));
        }
        let node = self.disjunction()?;
        let condition = self.require_condition(node)?;
        if self.peek().kind != Kind::End {
            return Err(self.peek().unexpected("AND, OR or the end"));
        }
        Ok(condition)
    }

    pub(super) fn disjunction(&mut self) -> Parsed<Node> {
        self.joined("OR", Condition::Any, |parser| parser.joined("AND", Condition::All, Self::negation))
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Condition>) -> Condition,
        operand: fn(&mut Self) -> Parsed<Node>,
    ) -> Parsed<Node> {
        let first = operand(self)?;
        if !self.peek().is_word(word) {
            return Ok(first);
        }
        let mut conditions = vec![self.require_condition(first)?];
        while self.eat_word(word) {
            let next = operand(self)?;
            conditions.push(self.require_condition(next)?);
        }
        Ok(join(conditions).into())
    }

    fn negation(&mut self) -> Parsed<Node> {
        if self.eat_word("NOT") {
            let operand = self.nested(Self::negation)?;
            return Ok(negated(true, self.require_condition(operand)?));
        }
        if self.eat_word("EXISTS") {
            return self.exists();
        }
        let position = self.peek().position;
        let left = self.sum()?;
        let next = self.peek();
        if matches!(next.kind, Kind::Comparison(_)) || ["IS", "NOT", "IN", "LIKE"].iter().any(|word| next.is_word(word))
        {
            return self.predicate(require_expression(left, position)?, position);
        }
        Ok(left)
    }

    fn exists(&mut self) -> Parsed<Node> {
        self.expect('(')?;
        let property = self.property()?;
        self.expect(')')?;
        Ok(Condition::Exists(property).into())
    }

    /// What follows `left`, which started at `position`.
    fn predicate(&mut self, left: Expression, position: usize) -> Parsed<Node> {
        if let Kind::Comparison(comparison) = self.peek().kind {
            self.advance();
            return Ok(Condition::Compare(left, comparison, self.expression()?).into());
        }
        if self.eat_word("IS") {
            let not = self.eat_word("NOT");
            if !self.eat_word("NULL") {
                return Err(self.peek().unexpected("NULL").fix("compare other values with `=` or `<>`"));
            }
            let Expression::Property(property) = left else {
                return Err(ParseError::new(position, "an expression", "a property before IS NULL")
                    .fix("a name with `-` or the like goes in brackets, as in [my-name]"));
            };
            return Ok(negated(not, Condition::IsNull(property)));
        }
        let not = self.eat_word("NOT");
        if self.eat_word("IN") {
            Ok(negated(not, Condition::In(left, self.list()?)))
        } else if self.eat_word("LIKE") {
            Ok(negated(not, self.like(left)?))
        } else {
            Err(self.peek().unexpected("IN or LIKE").fix("to test for a value, write `IS NOT NULL` or `<>`"))
        }
    }

    fn list(&mut self) -> Parsed<Vec<Expression>> {
        self.expect('(').map_err(|error| error.fix("write `IN ('a', 'b')`"))?;
        let mut items = vec![self.expression()?];
        while self.eat(&Kind::Punctuation(',')) {
            items.push(self.expression()?);
        }
        self.expect(')')?;
        Ok(items)
    }

    fn like(&mut self, text: Expression) -> Parsed<Condition> {
        let position = self.peek().position;
        let pattern = self.string_expression()?;
        let escape_token = self.peek_ahead(1).clone();
        let escape = self.eat_word("ESCAPE").then(|| self.string_expression()).transpose()?;
        // Constants that would fail on every message are refused now.
        if let Some(escape) = escape.as_ref().and_then(constant_string) {
            let pattern = constant_string(&pattern).unwrap_or_default();
            match Pattern::new(pattern, Some(escape)) {
                Ok(_) => {}
                Err(EvalError::EscapeLength) => return Err(escape_token.unexpected("exactly one character")),
                Err(_) => {
                    return Err(ParseError::new(position, quote(pattern), "a character after the last escape")
                        .fix("to match the escape character itself, write it twice"));
                }
            }
        }
        Ok(Condition::Like { text, pattern, escape })
    }
}

fn constant_string(expression: &Expression) -> Option<&str> {
    match expression {
        Expression::Constant(Value::String(text)) => Some(text),
        _ => None,
    }
}

fn negated(not: bool, condition: Condition) -> Node {
    if not { Condition::Not(Box::new(condition)) } else { condition }.into()
}
