//! Reads a timeline, and the load series that it names, into the simulator's incidents.
//!
//! [`compile`] is a pure function of the texts and the [`Context`]. [`read`] gets it the texts from files.

mod compiler;
mod entries;
mod entry;
mod fault;
mod files;
mod kinds;
mod limits;
mod series;
mod table;
mod value;
mod workloads;

pub use compiler::{Compiled, Context, compile};
pub use files::read;
pub use value::run_length;
