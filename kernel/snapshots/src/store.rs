//! A store: a bare repository whose references name snapshots.
//!
//! No job waits for another. Files appear by a rename, and only the garbage collector removes them. A job holds a
//! lease, a locked file of its own, and the collector does not start while there is one. The collector removes each
//! file by moving it into a directory under `trash`. Every job begins by deleting `trash`, which stops a collector
//! that has already started, even a suspended one.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::tree::{Id, format_id, parse_id};

pub const LEASES: &str = "leases";
pub const TRASH: &str = "trash";
pub const TEMPORARY: &str = "tmp";
pub const OBJECTS: &str = "objects";
/// A second object directory, with hard links to the object files of the project's repositories.
pub const LINKED: &str = "linked";
pub const CACHE: &str = "cache";
const NAMES: &str = "refs/snapshots";
const ALTERNATES: &str = "objects/info/alternates";
const MAX_ATTEMPTS: usize = 100;

pub struct Store {
    pub path: PathBuf,
    lease: NamedTempFile,
}

/// Repeats `operation` while it fails in a way that a concurrent collector can cause.
fn retry_after_race<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    use ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound, WouldBlock};
    for _ in 1..MAX_ATTEMPTS {
        match operation() {
            Err(error) if matches!(error.kind(), AlreadyExists | DirectoryNotEmpty | NotFound | WouldBlock) => {}
            result => return result,
        }
    }
    operation()
}

fn create_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn acquire_lease(directory: &Path) -> io::Result<NamedTempFile> {
    create_directories(directory)?;
    let lease = NamedTempFile::new_in(directory)?;
    lease.as_file().try_lock()?;
    // A collector removes a lease that is not locked yet.
    if lease.as_file().metadata()?.nlink() == 0 { Err(ErrorKind::NotFound.into()) } else { Ok(lease) }
}

fn stop_collectors(trash: &Path) -> io::Result<()> {
    fs::remove_dir_all(trash).or_else(|error| if trash.exists() { Err(error) } else { Ok(()) })
}

impl Store {
    /// Creates the store if it does not exist.
    pub fn open(path: &Path) -> Result<Store> {
        let lease = retry_after_race(|| acquire_lease(&path.join(LEASES)))?;
        retry_after_race(|| stop_collectors(&path.join(TRASH)))?;
        let store = Store { path: path.into(), lease };
        // libgit2's own `init` copies the user's templates, and a kill inside it leaves a lock behind.
        for directory in [TEMPORARY, NAMES, "objects/pack", "objects/info", "linked/pack"] {
            if !path.join(directory).exists() {
                create_directories(&path.join(directory))?;
            }
        }
        for (name, content) in [("HEAD", "ref: refs/heads/none\n"), (ALTERNATES, "../linked\n")] {
            // A power failure can leave the file empty.
            if !path.join(name).metadata().is_ok_and(|metadata| metadata.len() > 0) {
                store.write_file(&path.join(name), content.as_bytes())?;
            }
        }
        Ok(store)
    }

    /// Whether another job is using the store. Removes the leases of processes that were killed.
    pub fn has_other_leases(&self) -> Result<bool> {
        for item in fs::read_dir(self.path.join(LEASES))? {
            let path = item?.path();
            if path.file_name() == self.lease.path().file_name() {
                continue;
            }
            let Ok(lease) = File::options().write(true).open(&path) else { continue };
            match lease.try_lock() {
                Ok(()) => _ = fs::remove_file(&path),
                Err(TryLockError::WouldBlock) => return Ok(true),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        Ok(false)
    }

    pub fn create_temporary_file(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().make_in(self.path.join(TEMPORARY), |path| File::create_new(path))
    }

    /// Renames `file` to `path`, and creates the parent directory if necessary.
    pub fn publish_file(&self, file: NamedTempFile, path: &Path) -> io::Result<()> {
        match file.persist(path) {
            Err(failure) if failure.error.kind() == ErrorKind::NotFound => {
                create_directories(path.parent().unwrap_or(path))?;
                Ok(failure.file.persist(path).map(drop)?)
            }
            result => Ok(result.map(drop)?),
        }
    }

    pub fn write_file(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = self.create_temporary_file()?;
        file.as_file_mut().write_all(content)?;
        self.publish_file(file, path)
    }

    fn get_name_path(&self, name: &str) -> Result<PathBuf> {
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            let message = format!("the snapshot name {name:?} is invalid; use letters, digits and dashes");
            return Err(Error::new("invalid_argument", message));
        }
        Ok(self.path.join(NAMES).join(name))
    }

    /// Returns the path of the file that holds the name.
    pub fn write_name(&self, name: &str, snapshot: &Id) -> Result<PathBuf> {
        let path = self.get_name_path(name)?;
        self.write_file(&path, format!("{}\n", format_id(snapshot)).as_bytes())?;
        Ok(path)
    }

    pub fn remove_name(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.get_name_path(name)?) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn read_names(&self) -> Result<HashMap<String, Id>> {
        let mut ids = HashMap::new();
        for item in fs::read_dir(self.path.join(NAMES))? {
            let item = item?;
            let content = match fs::read(item.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                result => result?,
            };
            if let (Ok(name), Ok(id)) = (item.file_name().into_string(), parse_id(content.trim_ascii())) {
                ids.insert(name, id);
            }
        }
        Ok(ids)
    }
}
