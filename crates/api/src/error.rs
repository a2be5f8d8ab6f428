//! What is wrong with an input, and where.

use std::fmt::{self, Display};

/// What is wrong inside one object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    field: String,
    cause: String,
}

impl Fault {
    /// A fault in this field.
    pub fn new(field: impl Display, cause: impl Display) -> Self {
        Self { field: field.to_string(), cause: cause.to_string() }
    }

    /// Reads back what a fault displays as.
    pub(crate) fn from_text(text: &str) -> Self {
        let parts = text.split_once(": ").filter(|(field, _)| !field.contains(' '));
        parts.map_or_else(|| Self::because(text), |(field, cause)| Self::new(field, cause))
    }

    /// The path to the field, such as `spec.taints[0].effect`; empty for the object as a whole.
    pub fn field(&self) -> &str {
        &self.field
    }

    /// What is wrong with it.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// A fault whose field the callers fill in, each with [`At::at`].
    pub(crate) fn because(cause: impl Display) -> Self {
        Self::new("", cause)
    }

    /// The fault as a warning, which also says what follows from it.
    pub fn so(self, consequence: impl Display) -> Self {
        Self { cause: format!("{}; {consequence}", self.cause), ..self }
    }
}

impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::because(error)
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_parts(f, &[&self.field, &self.cause])
    }
}

/// Builds a field's path as its fault travels outwards.
pub(crate) trait At<T> {
    /// Says that the fault, if any, lies within `parent`.
    fn at(self, parent: impl Display) -> Result<T, Fault>;
}

impl<T, E: Into<Fault>> At<T> for Result<T, E> {
    fn at(self, parent: impl Display) -> Result<T, Fault> {
        self.map_err(|error| {
            let Fault { field, cause } = error.into();
            let dot = if field.is_empty() || field.starts_with('[') { "" } else { "." };
            Fault { field: format!("{parent}{dot}{field}"), cause }
        })
    }
}

/// Text that is not JSON or YAML, or is beyond their limits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError {
    /// The line, from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
    /// Whether the text looks like a template that has yet to be rendered.
    pub is_template: bool,
    column: Option<usize>,
}

impl SyntaxError {
    pub(crate) fn new(line: usize, cause: impl Display) -> Self {
        Self { line, cause: cause.to_string(), is_template: false, column: None }
    }

    pub(crate) fn in_column(self, column: usize) -> Self {
        Self { column: Some(column), ..self }
    }
}

impl Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at line {}", self.cause, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ", column {column}"))?;
        f.write_str(if self.is_template { "; it looks like a template, so render it first" } else { "" })
    }
}

/// Input that cannot be used. Displays as `file: object: field: cause`, without the parts that do not apply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InputError {
    file: String,
    object: String,
    fault: Fault,
}

impl InputError {
    /// An error in a file as a whole.
    pub fn in_file(file: &str, cause: impl Display) -> Self {
        Self { file: file.into(), object: String::new(), fault: Fault::because(cause) }
    }

    pub(crate) fn in_object(object: impl Display, fault: Fault) -> Self {
        Self { file: String::new(), object: object.to_string(), fault }
    }

    /// Gives an object that has no name its position in the file.
    pub(crate) fn numbered(self, position: usize) -> Self {
        if self.object.contains(' ') {
            self
        } else {
            Self { object: format!("{} (object {position})", self.object), ..self }
        }
    }

    pub(crate) fn into_fault(self) -> Fault {
        self.fault
    }

    pub(crate) fn of_file(self, file: &str) -> Self {
        Self { file: file.into(), ..self }
    }
}

impl Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_parts(f, &[&self.file, &self.object, &self.fault.field, &self.fault.cause])
    }
}

impl std::error::Error for InputError {}

fn write_parts(f: &mut fmt::Formatter, parts: &[&str]) -> fmt::Result {
    let present: Vec<&str> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
    f.write_str(&present.join(": "))
}
