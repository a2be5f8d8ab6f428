//! Follows a live cluster without writing to it, for `tenon status --watch` and `tenon ui`.

mod observer;
mod search;
mod server;

pub use observer::{Prepare, Sight, observe, study};
pub use server::serve;
