//! The statements of an action.

use super::{Parsed, Parser};
use crate::filter::action::system_value;
use crate::filter::ast::{Comparison, Expression, Property, Statement};
use crate::filter::lexer::Kind;
use crate::filter::{EvalError, MAX_STATEMENTS, ParseError};

impl Parser<'_> {
    /// The whole text as an action.
    pub fn action(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            statements.push(self.statement()?);
            self.eat(&Kind::Punctuation(';'));
            if self.peek().kind == Kind::End {
                return Ok(statements);
            }
            self.eat(&Kind::Punctuation(','));
            if statements.len() == MAX_STATEMENTS {
                return Err(self.peek().unexpected(format!("at most {MAX_STATEMENTS} statements")));
            }
        }
    }

    fn statement(&mut self) -> Parsed<Statement> {
        let verb = self.advance();
        if !verb.is_word("SET") && !verb.is_word("REMOVE") {
            return Err(verb.unexpected("SET or REMOVE").fix("write `SET a = 1; SET b = 2; REMOVE c`"));
        }
        let position = self.peek().position;
        let refuse = |name: &str, expected| Err(ParseError::new(position, format!("`sys.{name}`"), expected));
        match (verb.is_word("SET"), self.property()?) {
            (_, Property::Computed(_)) => Err(ParseError::new(position, "a function", "a property's name")),
            (false, Property::User(name)) => Ok(Statement::Remove(name)),
            (false, Property::System(property)) => {
                refuse(property.name(), "a user property, as only those can be removed")
            }
            (true, Property::User(name)) => Ok(Statement::SetUser(name, self.assigned()?)),
            (true, Property::System(property)) if !property.is_writable() => {
                refuse(property.name(), "a property that is not read-only")
            }
            (true, Property::System(property)) => {
                let start = self.peek_ahead(1).clone();
                let value = self.assigned()?;
                if let Expression::Constant(constant) = &value
                    && let Err(EvalError::Assignment { expected, .. }) = system_value(property, constant)
                {
                    return Err(start.unexpected(expected));
                }
                Ok(Statement::SetSystem(property, value))
            }
        }
    }

    fn assigned(&mut self) -> Parsed<Expression> {
        if !self.eat(&Kind::Comparison(Comparison::Equal)) {
            return Err(self
                .peek()
                .unexpected("`=`")
                .fix("a name with `-` or spaces goes in brackets, as in [my-name]"));
        }
        self.expression()
    }
}
