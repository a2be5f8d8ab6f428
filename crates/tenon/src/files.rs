//! The files that a command reads.

use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
#[group(id = "files")]
pub struct Args {
    /// JSON or YAML files, folders of them, or - for standard input [default: the live cluster, read-only]
    #[arg(value_name = "FILE|DIR|-")]
    inputs: Vec<PathBuf>,
    /// An input, as kubectl takes it; read before those without this flag
    #[arg(long, short, value_name = "FILE|DIR|-")]
    filename: Vec<PathBuf>,
}

impl Args {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.filename.iter().chain(&self.inputs).map(PathBuf::as_path)
    }

    pub fn is_empty(&self) -> bool {
        self.paths().next().is_none()
    }
}
