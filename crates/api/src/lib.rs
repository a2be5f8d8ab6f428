//! Reads Kubernetes objects into Tenon's model.
//!
//! [`Input`] gathers a whole cluster from files or listings. [`Decoder`] converts one object at a time, as a watch
//! needs. Both read only the fields that planning and the control loop use. [`File`] gives the objects of a
//! file with their lines, and [`convert`] brings those of older Karpenter APIs to v1.

mod allow_list;
pub mod convert;
#[cfg(test)]
mod crds;
mod decode;
mod duration;
mod error;
mod expression;
mod input;
mod policy;
mod quantity;
mod resource;
pub mod setting;
mod text;
mod wire;

pub use allow_list::redact;
pub use decode::{CronJob, Decoded, Decoder, read_device};
pub use duration::{DurationError, format_duration, parse_duration};
pub use error::{Fault, InputError, SyntaxError};
pub use expression::Expression;
pub use input::{Document, File, Input, Loaded, Parsed, Reading, Typing, read_bytes};
pub use policy::StoredPolicy;
pub use quantity::{QuantityError, format_bytes, format_millis, parse_millis, parse_units};
pub use resource::{RESOURCES, Resource};
pub use text::{decode_text, without_byte_order_marks};
