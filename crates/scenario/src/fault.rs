//! What is wrong in a file, and where.

use std::fmt::{self, Display};

use tenon_api::InputError;

/// Displays as `line 3: field: cause`, without the parts that do not apply.
#[derive(Debug)]
pub(crate) struct Fault {
    line: Option<u64>,
    field: String,
    cause: String,
}

impl Fault {
    pub(crate) fn new(line: u64, field: &str, cause: impl Display) -> Self {
        Self { line: Some(line), field: field.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn on_line(line: u64, cause: impl Display) -> Self {
        Self::new(line, "", cause)
    }

    pub(crate) fn of_whole(cause: impl Display) -> Self {
        Self { line: None, field: String::new(), cause: cause.to_string() }
    }

    pub(crate) fn in_file(self, file: &str) -> InputError {
        InputError::in_file(file, self)
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.cause)
    }
}
