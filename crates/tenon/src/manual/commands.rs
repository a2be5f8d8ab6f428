//! The `tenon` commands that the README and the manual show.

use std::fs;
use std::path::{Path, PathBuf};

const PROGRAMS: [&[&str]; 3] = [&["tenon"], &["kubectl", "tenon"], &["cargo", "run", "--release", "--"]];

/// One command, without its program.
pub struct Shown {
    /// Its page and line.
    pub place: String,
    pub args: Vec<String>,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The name and text of each page.
pub fn pages() -> Vec<(String, String)> {
    let manual = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let manual = manual.map(|name| format!("docs/{}", name.display())).filter(|name| name.ends_with(".md"));
    let read = |name: String| (name.clone(), fs::read_to_string(root().join(name)).unwrap());
    manual.chain(["README.md".to_owned()]).map(read).collect()
}

/// The commands in `sh` blocks, and after the prompts of `console` blocks.
pub fn shown() -> Vec<Shown> {
    let mut shown = Vec::new();
    for (page, text) in pages() {
        let mut language = None;
        for line in text.replace("\\\n", " ").lines().map(str::trim) {
            let script = match (line.strip_prefix("```"), language) {
                (Some(opened), _) => {
                    language = language.xor(Some(opened));
                    None
                }
                (None, Some("sh")) => Some(line),
                (None, Some("console")) => line.strip_prefix("$ "),
                _ => None,
            };
            let calls = script.map(commands).unwrap_or_default().into_iter().filter_map(arguments);
            shown.extend(calls.map(|args| Shown { place: format!("{page}: {line}"), args }));
        }
    }
    shown
}

fn arguments(command: Vec<String>) -> Option<Vec<String>> {
    let words: Vec<&str> = command.iter().map(String::as_str).skip_while(|word| word.contains('=')).collect();
    let args = PROGRAMS.iter().find_map(|program| words.strip_prefix(*program))?;
    Some(args.iter().take_while(|word| !word.contains(['<', '>'])).map(|word| (*word).to_owned()).collect())
}

/// The words of each command in a line of shell, without quotes and comments.
fn commands(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut command, mut word, mut quote) = (Vec::new(), Vec::new(), None::<String>, None);
    for c in line.chars().chain([';']) {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('#', None) if word.is_none() => break,
            (' ', None) => command.extend(word.take()),
            ('|' | '&' | ';' | '(' | ')', None) => commands.push(command.drain(..).chain(word.take()).collect()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    commands.push(command);
    commands
}
