//! Finds and loads the files that the command line names.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::InputError;

const MAX_FILE_GIB: u64 = 4;
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// The JSON and YAML files under a folder, sorted by path, of which there must be one. Hidden files and folders are left out.
pub(super) fn under(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    let mut visited = BTreeSet::new();
    let mut waiting = vec![folder.to_owned()];
    while let Some(path) = waiting.pop() {
        let failed = |error: io::Error| InputError::in_file(&name(&path), error);
        if path.is_dir() {
            // Symbolic links can form a loop.
            if visited.insert(path.canonicalize().map_err(failed)?) {
                waiting.extend(visible_entries(&path).map_err(failed)?.into_iter().rev());
            }
        } else if path.extension().is_some_and(|found| EXTENSIONS.iter().any(|e| found.eq_ignore_ascii_case(e))) {
            files.push(path);
        }
    }
    if files.is_empty() {
        Err(InputError::in_file(&name(folder), "holds no .json, .yaml or .yml file"))
    } else {
        Ok(files)
    }
}

fn visible_entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    Ok(visible.map(fs::DirEntry::path).collect())
}

/// What messages call a path.
pub(super) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Loads a whole file, or standard input for `-`, within the size limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, InputError> {
    let bytes = if is_stdin(path) {
        within_limit(io::stdin().lock(), 0)
    } else {
        File::open(path).and_then(|file| within_limit(&file, file.metadata()?.len()))
    };
    bytes.map_err(|error| InputError::in_file(&name(path), error))
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn within_limit(source: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_GIB << 30;
    let mut bytes = Vec::new();
    if expected <= limit {
        bytes.try_reserve_exact(expected as usize)?;
        if source.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("larger than the limit of {MAX_FILE_GIB} GiB; split it, such as by namespace")))
}
