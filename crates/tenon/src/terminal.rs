//! Messages on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use tenon_report::Escaped;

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
            _ if character == ' ' || character.is_ascii_graphic() => line.push(character),
            _ => line += &Escaped(character).to_string(),
        }
    }
    write(&(line + "\n"));
}

/// A line of progress that is redrawn in place, and erased when it is dropped. Only a terminal gets it.
pub struct Status {
    is_shown: bool,
    width: AtomicUsize,
}

impl Status {
    pub fn new(is_quiet: bool) -> Self {
        Self { is_shown: !is_quiet && io::stderr().is_terminal(), width: AtomicUsize::new(0) }
    }

    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    pub fn show(&self, line: &str) {
        if self.is_shown {
            write(&format!("\r{line:0$}", self.width.fetch_max(line.chars().count(), Ordering::Relaxed)));
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        if self.is_shown {
            write(&format!("\r{:1$}\r", "", *self.width.get_mut()));
        }
    }
}

pub fn write(text: &str) {
    // There is nowhere left to report that standard error is closed.
    let _ = io::stderr().write_all(text.as_bytes());
}
