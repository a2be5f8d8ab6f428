//! Messages on standard error.

use std::io::{self, Write};

const MAX_WARNINGS: usize = 20;
/// A message may quote the input, which can be of any length.
const MAX_CHARACTERS: usize = 1000;

pub fn error(message: &str) {
    say("error", message);
}

pub fn warnings(messages: &[String]) {
    // Those about the input as a whole come last, and must not drown among those about single objects.
    let hidden = messages.len().saturating_sub(MAX_WARNINGS);
    let (first, rest) = messages.split_at(messages.len().min(MAX_WARNINGS / 2));
    first.iter().for_each(|message| say("warning", message));
    if hidden > 0 {
        say("warning", &format!("{hidden} more not shown"));
    }
    rest[hidden..].iter().for_each(|message| say("warning", message));
}

fn say(level: &str, message: &str) {
    let mut line = format!("{level}: ");
    let count = message.chars().count();
    let cut = MAX_CHARACTERS / 2..count.saturating_sub(MAX_CHARACTERS / 2);
    for (at, character) in message.chars().enumerate() {
        match character {
            _ if cut.contains(&at) => line.extend((at == cut.start).then_some('…')),
            _ if character.is_control() => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{line}");
}
