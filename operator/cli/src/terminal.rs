//! Output for people. File names and parser errors can hold anything, so control characters are escaped here.

use std::{fmt::Display, io::Write};

pub fn say(text: impl Display) {
    write(std::io::stdout(), &text);
}

pub fn warn(text: impl Display) {
    write(std::io::stderr(), &text);
}

fn write(mut stream: impl Write, text: &dyn Display) {
    let mut line = String::new();
    for character in text.to_string().chars().chain(['\n']) {
        if character.is_control() && character != '\n' {
            line.extend(character.escape_debug());
        } else {
            line.push(character);
        }
    }
    // A reader that has gone, such as `head`, is no reason to stop.
    let _ = stream.write_all(line.as_bytes());
}
