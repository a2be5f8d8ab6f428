//! The only part that touches files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tenon_api::{InputError, decode_text};

use crate::limits::MAX_FILE_MIB;
use crate::{Compiled, Context, compile};

/// Reads and compiles a timeline. The paths of its series start from its folder.
pub fn read(path: &Path, context: &Context) -> Result<Compiled, InputError> {
    let (source, folder) = (path.display().to_string(), path.parent().unwrap_or(path));
    let text = load(path).map_err(|cause| InputError::in_file(&source, cause))?;
    compile(&source, &text, context, &|series| load(&folder.join(series)))
}

fn load(path: &Path) -> Result<String, String> {
    let limit = MAX_FILE_MIB << 20;
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).map_err(|e| e.to_string())?;
    if bytes.len() as u64 > limit {
        return Err(format!("larger than the limit of {MAX_FILE_MIB} MiB"));
    }
    Ok(decode_text(&bytes).into_owned())
}
