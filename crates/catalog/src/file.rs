//! A catalog in a file, of either format.

use serde_json::Value;
use tenon_api::decode_text;
use tenon_model::{Catalog, Cluster};

use crate::ec2::{self, Listing, Overhead};
use crate::kwok;

/// Why an instance-types file cannot be used. Its text names the file, the type, the field and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

impl FileError {
    pub(crate) fn new(parts: &[&str]) -> Self {
        let present: Vec<&str> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
        Self(present.join(": "))
    }
}

/// What `--instance-types` names: the kwok provider's list, or what `tenon catalog` saved.
#[derive(Clone, Debug)]
pub struct CatalogFile {
    name: String,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Kwok(Catalog),
    Ec2(Listing),
}

impl CatalogFile {
    /// Reads a file, which errors call `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, FileError> {
        let content = match json(name, bytes)? {
            Value::Object(fields) => {
                Content::Ec2(Listing::from_json(fields).map_err(|cause| FileError::new(&[name, &cause]))?)
            }
            list => Content::Kwok(kwok::from_json(name, &list)?),
        };
        Ok(Self { name: name.to_owned(), content })
    }

    /// Its catalog for a cluster, and a note on where the prices are from if the file says.
    /// Fails if the cluster is in another region.
    pub fn catalog(&self, cluster: &Cluster, overhead: &Overhead) -> Result<(Catalog, Option<String>), FileError> {
        match &self.content {
            Content::Kwok(catalog) => Ok((catalog.clone(), None)),
            Content::Ec2(listing) => {
                let (catalog, note) =
                    ec2::saved(listing, cluster, overhead).map_err(|cause| FileError::new(&[&self.name, &cause]))?;
                Ok((catalog, Some(note)))
            }
        }
    }
}

pub(crate) fn json(name: &str, bytes: &[u8]) -> Result<Value, FileError> {
    serde_json::from_str(&decode_text(bytes)).map_err(|cause| FileError::new(&[name, "not JSON", &cause.to_string()]))
}
