//! Splits a rule's text into tokens.

use super::ast::{Arithmetic, Comparison};
use super::error::quote;
use super::{MAX_LENGTH, ParseError};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// A keyword or a regular identifier.
    Word,
    /// A name in brackets or double quotes.
    Name(String),
    String(String),
    /// Without its sign, which is an operator.
    Integer(u64),
    Float(f64),
    Parameter,
    Comparison(Comparison),
    Arithmetic(Arithmetic),
    Punctuation(char),
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In characters, from 1.
    pub position: usize,
}

impl Token<'_> {
    pub fn is_word(&self, word: &str) -> bool {
        self.kind == Kind::Word && self.text.eq_ignore_ascii_case(word)
    }

    pub fn unexpected(&self, expected: impl Into<String>) -> ParseError {
        let found = if self.kind == Kind::End { "the end".into() } else { quote(self.text) };
        ParseError::new(self.position, found, expected)
    }
}

/// Habits from other languages, and what to write instead.
const SLIPS: &[(&str, &str)] = &[
    ("==", "write `=`"),
    ("&&", "write `AND`"),
    ("||", "write `OR`, or `+` to join strings"),
    ("=>", "write `>=`"),
    ("=<", "write `<=`"),
    ("!==", "write `<>`"),
];

/// Longer symbols come before their prefixes.
const OPERATORS: &[(&str, Kind)] = &[
    ("<>", Kind::Comparison(Comparison::NotEqual)),
    ("!=", Kind::Comparison(Comparison::NotEqual)),
    ("<=", Kind::Comparison(Comparison::LessOrEqual)),
    (">=", Kind::Comparison(Comparison::GreaterOrEqual)),
    ("<", Kind::Comparison(Comparison::Less)),
    (">", Kind::Comparison(Comparison::Greater)),
    ("=", Kind::Comparison(Comparison::Equal)),
    ("+", Kind::Arithmetic(Arithmetic::Add)),
    ("-", Kind::Arithmetic(Arithmetic::Subtract)),
    ("*", Kind::Arithmetic(Arithmetic::Multiply)),
    ("/", Kind::Arithmetic(Arithmetic::Divide)),
    ("%", Kind::Arithmetic(Arithmetic::Remainder)),
];

/// The tokens of `text`, the last of which is [`Kind::End`].
pub(super) fn tokenize(text: &str) -> Result<Vec<Token<'_>>, ParseError> {
    if text.chars().nth(MAX_LENGTH).is_some() {
        return Err(ParseError::new(MAX_LENGTH + 1, "more text", format!("at most {MAX_LENGTH} characters"))
            .fix("shorten it, or split it over several rules"));
    }
    let mut tokens = Vec::new();
    let (mut rest, mut position) = (text, 1);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if !first.is_whitespace() {
            let kind;
            (kind, length) = token(rest, first, position)?;
            tokens.push(Token { kind, text: &rest[..length], position });
        }
        position += rest[..length].chars().count();
        rest = &rest[length..];
    }
    tokens.push(Token { kind: Kind::End, text: "", position });
    Ok(tokens)
}

/// The token that `rest` starts with, and its length in bytes.
fn token(rest: &str, first: char, position: usize) -> Result<(Kind, usize), ParseError> {
    if let Some((slip, fix)) = SLIPS.iter().find(|(slip, _)| rest.starts_with(slip)) {
        return Err(ParseError::new(position, quote(slip), "an SQL operator").fix(*fix));
    }
    if let Some((symbol, kind)) = OPERATORS.iter().find(|(symbol, _)| rest.starts_with(symbol)) {
        return Ok((kind.clone(), symbol.len()));
    }
    match first {
        '\'' => enclosed(rest, '\'', position).map(|(text, length)| (Kind::String(text), length)),
        '"' | '[' => match enclosed(rest, if first == '[' { ']' } else { '"' }, position)? {
            (name, length) if name.is_empty() => {
                Err(ParseError::new(position, quote(&rest[..length]), "a name").fix("an empty string is written `''`"))
            }
            (name, length) => Ok((Kind::Name(name), length)),
        },
        '0'..='9' => number(rest, position),
        '.' if rest[1..].starts_with(|next: char| next.is_ascii_digit()) => number(rest, position),
        '(' | ')' | ',' | ';' | '.' => Ok((Kind::Punctuation(first), 1)),
        '@' => Ok((Kind::Parameter, 1 + word_length(&rest[1..]))),
        _ if first.is_alphabetic() => Ok((Kind::Word, word_length(rest))),
        _ => Err(ParseError::new(position, quote(&rest[..first.len_utf8()]), "a name, a constant or an operator").fix(
            match first {
                '!' => "write `NOT`",
                '&' => "write `AND`",
                '|' => "write `OR`",
                '‘' | '’' | '“' | '”' | '`' => "strings go in straight single quotes, as in 'text'",
                _ => "a name with such a character goes in brackets, as in [my-name]",
            },
        )),
    }
}

fn word_length(text: &str) -> usize {
    text.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(text.len())
}

/// The text from after the opening character up to `close`, which stands for itself when doubled.
fn enclosed(rest: &str, close: char, position: usize) -> Result<(String, usize), ParseError> {
    let mut content = String::new();
    let mut characters = rest.char_indices().skip(1).peekable();
    while let Some((index, character)) = characters.next() {
        if character == close && characters.next_if(|(_, next)| *next == close).is_none() {
            return Ok((content, index + 1));
        }
        content.push(character);
    }
    Err(ParseError::new(position, quote(rest), format!("a closing {close}"))
        .fix(format!("to have {close} inside, write it twice")))
}

fn number(rest: &str, position: usize) -> Result<(Kind, usize), ParseError> {
    let digits_from = |start: usize| start + rest[start..].bytes().take_while(u8::is_ascii_digit).count();
    let whole = digits_from(0);
    let mut end = if rest[whole..].starts_with('.') { digits_from(whole + 1) } else { whole };
    if rest[end..].starts_with(['e', 'E']) {
        let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-']));
        if digits_from(exponent) > exponent {
            end = digits_from(exponent);
        }
    }
    let trailing = word_length(&rest[end..]);
    if trailing > 0 {
        return Err(ParseError::new(position, quote(&rest[..end + trailing]), "a number")
            .fix("a string goes in single quotes, and a name that starts with a digit in brackets"));
    }
    let text = &rest[..end];
    let kind = if end == whole {
        text.parse().ok().map(Kind::Integer)
    } else {
        text.parse().ok().filter(|value: &f64| value.is_finite()).map(Kind::Float)
    };
    kind.map(|kind| (kind, end)).ok_or_else(|| ParseError::new(position, quote(text), NUMBER_IN_RANGE))
}

pub(super) const NUMBER_IN_RANGE: &str = "a number that fits in 64 bits";
