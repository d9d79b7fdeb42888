//! Compiled kernels on disk. Whatever goes wrong here only costs a compilation.
//!
//! A file is a checksum, the whole key, and the image. It appears by a rename, so no reader sees half of one.

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::PathBuf;

use crate::error::Result;

pub(crate) struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// `ANYOPS_CACHE`, or `anyops` among the user's caches.
    pub fn of_user() -> Self {
        let named = |variable| std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = || match cfg!(windows) {
            true => named("LOCALAPPDATA"),
            false => named("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache"))),
        };
        Self { folder: named("ANYOPS_CACHE").or_else(|| Some(caches()?.join("anyops"))) }
    }

    pub fn get_or_make(&self, key: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(folder) = &self.folder else { return make() };
        let path = folder.join(format!("{:016x}.kernel", hash(key.as_bytes())));
        let key = [key.as_bytes(), b"\0"].concat();
        if let Ok(file) = std::fs::read(&path)
            && let Some((checksum, rest)) = file.split_first_chunk()
            && *checksum == hash(rest).to_le_bytes()
            && let Some(image) = rest.strip_prefix(&key[..])
        {
            return Ok(image.to_vec());
        }
        let image = make()?;
        let rest = [&key[..], &image].concat();
        _ = std::fs::create_dir_all(folder).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[&hash(&rest).to_le_bytes(), &rest[..]].concat())?;
            Ok(file.persist(path)?)
        });
        Ok(image)
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::Cache;

    fn get(cache: &Cache, key: &str, made: &[u8]) -> Vec<u8> {
        cache.get_or_make(key, || Ok(made.to_vec())).unwrap()
    }

    #[test]
    fn an_image_is_kept_under_its_key_and_made_again_after_any_damage() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(folder.path().join("new")) };
        assert_eq!([get(&cache, "key", b"first"), get(&cache, "key", b"second")], [b"first"; 2]);
        let path = folder.path().join("new").read_dir().unwrap().next().unwrap().unwrap().path();
        let whole = std::fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!([get(&cache, "key", b"again"), get(&cache, "key", b"third")], [b"again"; 2]);
            }
        }
        assert_eq!(get(&cache, "another key", b"other"), b"other");
    }

    #[test]
    fn a_folder_that_cannot_be_written_does_no_harm() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache { folder: Some(file.path().join("below a file")) };
        assert_eq!([get(&cache, "key", b"one"), get(&cache, "key", b"two")], [b"one", b"two"]);
    }

    #[test]
    fn writers_at_once_leave_one_whole_file_for_each_key() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(folder.path().into()) };
        let fill = || (0..50).for_each(|key| assert!(get(&cache, &key.to_string(), &[key; 9999]) == [key; 9999]));
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(fill)));
        assert_eq!(folder.path().read_dir().unwrap().count(), 50);
        assert_eq!(get(&cache, "7", b"not this"), [7; 9999]);
    }
}
