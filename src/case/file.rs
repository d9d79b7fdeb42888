//! Reading and writing safetensors files.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs::{File, Permissions};
use std::io;
use std::path::Path;

use safetensors::SafeTensors;

use super::contents::{Case, FORMAT, Outputs};
use super::value::{Stored, Value};
use crate::error::{Error, ErrorKind, Result};

fn file_error(message: impl Display) -> Error {
    Error::new(ErrorKind::File, message)
}

impl Case {
    /// Reads a case file.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::File`] if the file cannot be read, is cut off, or is not a case of a known format.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let case = std::fs::read(path).map_err(file_error).and_then(|bytes| Self::from_bytes(&bytes));
        case.map_err(|error| file_error(format_args!("cannot read {}: {error}", path.display())))
    }

    /// Reads a case from the bytes of its file.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::File`] if they are cut off, or are not a case of a known format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = |error| file_error(format_args!("it is cut off, damaged or not a safetensors file ({error})"));
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let metadata: BTreeMap<_, _> = header.metadata().clone().unwrap_or_default().into_iter().collect();
        if let Some(key) = ["format", "op"].into_iter().find(|&key| !metadata.contains_key(key)) {
            return Err(file_error(format_args!("it is not a case file: its metadata has no `{key}`")));
        }
        let format = &metadata["format"];
        if format != FORMAT {
            return Err(file_error(format_args!("it has format {format:?}, and this release reads format {FORMAT}")));
        }
        let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let tensors = tensors
            .iter()
            .map(|(name, view)| (name.into(), Value::from_bytes(view.dtype(), view.shape(), view.data())));
        Ok(Self { metadata, tensors: tensors.collect() })
    }

    /// Writes the case. An existing file is replaced only once the new one is whole.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.tensors, Some(self.metadata.clone().into_iter().collect()))
    }
}

impl Outputs {
    /// Writes the outputs as a safetensors file. An existing file is replaced only once the new one is whole.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.0, None)
    }
}

fn write(path: &Path, tensors: &BTreeMap<String, Value>, metadata: Option<HashMap<String, String>>) -> Result<()> {
    let failed = |cause: &dyn Display| file_error(format_args!("cannot write {}: {cause}", path.display()));
    // The new file is renamed into place, which would do away with a device or a pipe of that name.
    if path.exists() && !path.is_file() {
        return Err(failed(&"it is not a regular file"));
    }
    let tensors = tensors.iter().map(|(name, value)| (name, Stored(value)));
    let permissions = permissions_for(path).map_err(|error| failed(&error))?;
    safetensors::serialize_to_file(tensors, metadata, path).map_err(|error| failed(&error))?;
    // safetensors makes the file private. Some file systems have no permissions to set, and that is no failure.
    _ = std::fs::set_permissions(path, permissions);
    Ok(())
}

/// Those of the file that is replaced, or else those that any new file gets in its folder.
fn permissions_for(path: &Path) -> io::Result<Permissions> {
    let of_a_new_file = |_| {
        let folder = path.parent().unwrap_or(path);
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?.as_file().metadata()
    };
    Ok(path.metadata().or_else(of_a_new_file)?.permissions())
}
