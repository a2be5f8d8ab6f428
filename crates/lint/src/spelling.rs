//! Guesses at what was meant, and lists in words.

const MAX_SUGGESTIONS: usize = 5;
/// Comparing takes the product of two lengths.
const LONGEST_NAME: usize = 320;

/// `; did you mean …?` with the known names that `given` starts or nearly is; empty if there are none.
pub(crate) fn suggestion<'k>(given: &str, known: impl Iterator<Item = &'k str> + Clone) -> String {
    let given = given.chars().take(LONGEST_NAME).collect::<String>().to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&given, &name.to_lowercase());
    let least = known.clone().map(distance).min().filter(|least| *least <= (given.len() / 4).clamp(1, 3));
    let longer: Vec<&str> = known.clone().filter(|name| given.len() > 1 && name.starts_with(&given)).collect();
    let near = if longer.is_empty() { known.filter(|name| Some(distance(name)) == least).collect() } else { longer };
    match near.len() {
        0 => String::new(),
        1..=MAX_SUGGESTIONS => format!("; did you mean {}?", listed(&near, "or")),
        _ => {
            let (shown, rest) = near.split_at(MAX_SUGGESTIONS - 1);
            format!("; did you mean {} or one of {} more?", shown.join(", "), rest.len())
        }
    }
}

/// Such as `a, b and c`.
pub(crate) fn listed(items: &[impl ToString], conjunction: &str) -> String {
    match &items.iter().map(ToString::to_string).collect::<Vec<_>>()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} {conjunction} {last}", first.join(", ")),
        one => one.concat(),
    }
}

/// Such as `1 zone` or `3 zones`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
