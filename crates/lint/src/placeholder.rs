//! Values that a script or a person has yet to fill in.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;
use tenon_api::Fault;

/// `${NAME}`, `$(NAME)`, `$NAME`, `{{ name }}`, `<name>` and `<<NAME>>`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{[^}]+\}|\$\([^)]+\)|\$[A-Z][A-Z0-9_]+|\{\{.+?\}\}|<+[A-Za-z][-\w .]*>+").expect("a valid pattern")
});
/// Free text, in which a shell's variables and markup are at home.
const FREE_TEXT: [&str; 4] = ["userData", "annotations", "managedFields", "status"];

/// A fault for each field of the object that holds a placeholder.
pub(crate) fn find(object: &Value) -> Vec<Fault> {
    let mut found = Vec::new();
    search(object, "", &mut found);
    found
}

fn search(value: &Value, path: &str, found: &mut Vec<Fault>) {
    let fault = |path: &str, text: &str| {
        PLACEHOLDER.find(text).map(|it| Fault::new(path, format_args!("{} is a placeholder; fill it in", it.as_str())))
    };
    match value {
        Value::String(text) => found.extend(fault(path, text)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| search(item, &format!("{path}[{at}]"), found));
        }
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|(name, _)| !FREE_TEXT.contains(&name.as_str())) {
                let path = crate::schema::path_to(path, name);
                match fault(&path, name) {
                    Some(in_key) => found.push(in_key),
                    None => search(field, &path, found),
                }
            }
        }
        _ => {}
    }
}
