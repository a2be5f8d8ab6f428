//! Reads Kubernetes objects into Tenon's model.
//!
//! [`Input`] gathers a whole cluster from files or listings. [`Decoder`] converts one object at a time, as a watch
//! needs. Both read only the fields that planning and the control loop use.

mod allow_list;
mod decode;
mod duration;
mod error;
mod input;
mod quantity;
mod resource;
pub mod setting;
mod text;
mod wire;

pub use allow_list::redact;
pub use decode::{Decoded, Decoder};
pub use duration::{DurationError, format_duration, parse_duration};
pub use error::InputError;
pub use input::{Input, Loaded, read_bytes};
pub use quantity::{QuantityError, format_bytes, format_millis, parse_millis, parse_units};
pub use resource::{RESOURCES, Resource};
pub use text::decode_text;
