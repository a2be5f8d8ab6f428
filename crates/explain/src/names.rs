//! Finding objects by what the user typed, and naming several in a sentence.

use std::fmt::{self, Display};

use tenon_model::Key;

/// How alike a name must be, from 0 to 1, to be suggested.
const LIKENESS: f64 = 0.8;
/// Kubernetes allows no longer name, and comparing costs time in proportion to the lengths.
const LONGEST_NAME: usize = 320;
const MOST_NAMED: usize = 3;

/// A name that fits no object, or several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotFound(String);

impl NotFound {
    pub(crate) fn among(kind: &str, name: &str, known: impl IntoIterator<Item = impl Display>) -> Self {
        let known = known.into_iter().map(|other| other.to_string());
        let likeness = |other: String| {
            let bare = other.rsplit('/').next().unwrap_or_default();
            (strsim::jaro(name, &other).max(strsim::jaro(name, bare)), other)
        };
        let rated = known.filter(|other| other.len().max(name.len()) <= LONGEST_NAME).map(likeness);
        let best = rated.filter(|(likeness, _)| *likeness >= LIKENESS).min_by(|a, b| b.0.total_cmp(&a.0));
        let hint = best.map_or_else(String::new, |(_, other)| format!(" (did you mean {other}?)"));
        Self(format!("there is no {kind} {name}{hint}"))
    }

    /// With these sentences, which may say why.
    pub(crate) fn noting(self, notes: &[String]) -> Self {
        Self(notes.iter().fold(self.0, |message, note| format!("{message}; {}", note.trim_end_matches('.'))))
    }
}

impl Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotFound {}

/// The key that is `namespace/name`, or that alone has this bare name.
pub(crate) fn resolve<'k>(
    kind: &str,
    name: &str,
    keys: impl Iterator<Item = &'k Key> + Clone,
) -> Result<&'k Key, NotFound> {
    let (namespace, bare) = name.split_once('/').map_or((None, name), |(namespace, bare)| (Some(namespace), bare));
    let fits = |key: &&Key| *key.name == *bare && namespace.is_none_or(|namespace| *key.namespace == *namespace);
    match keys.clone().filter(fits).collect::<Vec<_>>().as_slice() {
        [] => Err(NotFound::among(kind, name, keys)),
        [key] => Ok(key),
        several => Err(NotFound(format!("{kind} {name} could be any of {}: add its namespace", list(several)))),
    }
}

/// `a`, `a and b`, `a, b, c and 4 more`.
pub(crate) fn list(items: &[impl Display]) -> String {
    let mut words: Vec<String> = items.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    words.extend((items.len() > MOST_NAMED).then(|| format!("{} more", items.len() - MOST_NAMED)));
    match words.pop() {
        Some(last) if !words.is_empty() => format!("{} and {last}", words.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// The sentence about the list of what was changed, unless nothing was.
pub(crate) fn about(changed: &[impl Display], sentence: impl FnOnce(String) -> String) -> Option<String> {
    (!changed.is_empty()).then(|| sentence(list(changed)))
}
