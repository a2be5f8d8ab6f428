//! What can go wrong with a class or a call, and what follows from it.

const DENIED: [&str; 4] = ["UnauthorizedOperation", "AccessDenied", "AccessDeniedException", "UnauthorizedAccess"];
const THROTTLED: [&str; 5] =
    ["RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "TooManyRequestsException"];
/// Credentials are renewed, and clocks are set.
const UNAUTHENTICATED: [&str; 8] = [
    "UnrecognizedClientException",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "RequestExpired",
    "InvalidClientTokenId",
];

/// A call to AWS that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action} failed: {code}: {message}")]
pub struct CallError {
    /// The call as IAM names it, such as `ec2:CreateFleet`.
    pub action: &'static str,
    /// AWS's code, or `NoAnswer`.
    pub code: String,
    /// AWS's or the transport's words.
    pub message: String,
    /// What follows from it.
    pub kind: ErrorKind,
}

/// What follows from a [`CallError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// IAM forbids the call.
    Denied,
    /// The call had no effect, and may succeed later.
    Deferred,
    /// The call may or may not have taken effect.
    Uncertain,
    /// The call had no effect, and would be rejected again.
    Rejected,
}

impl CallError {
    /// Classifies an answer. `status` is its HTTP status, if there was one.
    pub fn new(action: &'static str, status: Option<u16>, code: Option<&str>, message: &str) -> Self {
        let kind = match (code, status) {
            (Some(code), _) if DENIED.contains(&code) => ErrorKind::Denied,
            (Some(code), _) if THROTTLED.contains(&code) || UNAUTHENTICATED.contains(&code) => ErrorKind::Deferred,
            (Some(_), Some(400..500)) => ErrorKind::Rejected,
            _ => ErrorKind::Uncertain,
        };
        // The encoded part differs every time, which would rewrite a condition with each attempt.
        let message = message.split("Encoded authorization failure message").next().unwrap_or_default().trim();
        Self { action, code: code.unwrap_or("NoAnswer").to_owned(), message: message.to_owned(), kind }
    }

    /// Whether it says that the thing named does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code.contains("NotFound") || self.code == "NoSuchEntity" || self.code == "InvalidPlacementGroup.Unknown"
    }
}

/// Why a class cannot be used, as its condition says it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{cause}", if .field.is_empty() { "" } else { ": " })]
pub struct Problem {
    /// The condition's reason.
    pub reason: &'static str,
    /// The field at fault, as in `spec.amiSelectorTerms[0].id`, if it is one.
    pub field: String,
    /// What is wrong.
    pub cause: String,
}

impl Problem {
    /// A problem for this reason.
    pub fn new(reason: &'static str, cause: impl Into<String>) -> Self {
        Self { reason, field: String::new(), cause: cause.into() }
    }

    pub(crate) fn invalid(field: &str, cause: impl std::fmt::Display) -> Self {
        Self::at(&format!("spec.{field}"), cause)
    }

    pub(crate) fn at(path: &str, cause: impl std::fmt::Display) -> Self {
        Self { reason: "ValidationFailed", field: path.to_owned(), cause: cause.to_string() }
    }
}

/// Why a check of a class did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckError {
    /// AWS gave no verdict, so what was known stands.
    Passing(String),
    /// Someone has to change something.
    Lasting(Problem),
}

impl From<Problem> for CheckError {
    fn from(problem: Problem) -> Self {
        Self::Lasting(problem)
    }
}

impl From<CallError> for CheckError {
    fn from(error: CallError) -> Self {
        match error.kind {
            ErrorKind::Denied => Problem::new("Unauthorized", error.to_string()).into(),
            ErrorKind::Rejected => Problem::new("RequestRejected", error.to_string()).into(),
            ErrorKind::Deferred | ErrorKind::Uncertain => Self::Passing(error.to_string()),
        }
    }
}
