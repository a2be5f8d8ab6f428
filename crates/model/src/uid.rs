//! An object's UID.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use crate::Name;

/// What tells an object from an earlier or later one of the same name. A manifest that was never applied has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(Name);

impl<T: Into<Name>> From<T> for Uid {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl Deref for Uid {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Uid {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(to)
    }
}
