//! Compares snapshots, and applies such changes to the disk.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::{as_path, compute_digest};
use crate::objects::{Reader, hash_file};
use crate::tree::{DIRECTORY, Entry, Id, KIND_MASK, OMITTED, REPOSITORY, Reason, SYMLINK, Tree, has_kind};

const OWNER_ACCESS: u32 = 0o700;

pub struct Change {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// A repository is not restored file by file, so a comparison shows it as omitted.
fn get_visible_entry(tree: &Tree, name: &[u8]) -> Option<Entry> {
    let entry = *tree.get(name)?;
    let is_repository = entry.kind() == REPOSITORY || name == b".git" && entry.get_reason_name() == Some("skipped");
    Some(if is_repository { Entry::omitted(Reason::Skipped, 0) } else { entry })
}

/// Appends to `changes`, a directory before its contents. Nothing is listed below a path that either side omitted.
pub fn compare_trees(reader: &Reader, ids: [Option<Id>; 2], directory: &Path, changes: &mut Vec<Change>) -> Result<()> {
    let [old_tree, new_tree] = ids.map(|id| id.map(|id| reader.read_tree(&id)).transpose());
    let (old_tree, new_tree) = (old_tree?.unwrap_or_default(), new_tree?.unwrap_or_default());
    for name in old_tree.keys().chain(new_tree.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (get_visible_entry(&old_tree, name), get_visible_entry(&new_tree, name));
        if old == new {
            continue;
        }
        let path = directory.join(as_path(name));
        if !(has_kind(old, DIRECTORY) && old.map(|entry| entry.mode) == new.map(|entry| entry.mode)) {
            changes.push(Change { path: path.clone(), old, new });
        }
        if !has_kind(old, OMITTED) && !has_kind(new, OMITTED) {
            let ids = [old, new].map(|side| side.filter(|entry| entry.kind() == DIRECTORY).map(|entry| entry.id));
            compare_trees(reader, ids, &path, changes)?;
        }
    }
    Ok(())
}

/// Replaces `path` with a file or symlink by a rename, so that a kill leaves the old or the new version and
/// nothing is written through a symlink. A file gets the owner in `replaced`, if that is permitted.
pub fn write_entry(reader: &Reader, path: &Path, entry: Entry, replaced: Option<&Metadata>) -> Result<()> {
    // Concurrent restores share a name only if they write the same content to the same path.
    let digest = compute_digest((path.file_name(), entry.id));
    let temporary_path = path.with_file_name(format!(".panto-restore-{digest:016x}.tmp"));
    _ = fs::remove_file(&temporary_path);
    let write_and_rename = || {
        if entry.kind() == SYMLINK {
            symlink(as_path(&reader.read_object(&entry.id)?.1), &temporary_path)?;
        } else {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&temporary_path)?;
            reader.copy_blob(&entry.id, &mut file)?;
            _ = fchown(&file, replaced.map(Metadata::uid), replaced.map(Metadata::gid));
            file.set_permissions(Permissions::from_mode(entry.mode))?;
        }
        Ok(fs::rename(&temporary_path, path)?)
    };
    write_and_rename().inspect_err(|_| _ = fs::remove_file(&temporary_path))
}

/// Returns the absolute path and its metadata. Fails if a parent directory below `root` is a symlink.
pub fn resolve_path(root: &Path, relative_path: &Path) -> Result<(PathBuf, Option<Metadata>)> {
    let is_inside = relative_path.components().all(|component| matches!(component, Component::Normal(_)));
    let path = root.join(relative_path);
    let Some(parent) = path.parent().filter(|_| is_inside && relative_path.file_name().is_some()) else {
        return Err(Error::new("outside_root", "it is outside the snapshot's root"));
    };
    if parent.canonicalize()? != parent {
        return Err(Error::new("symlink_parent", "its parent directory is now a symlink"));
    }
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((path, None)),
        metadata => Ok((path, Some(metadata?))),
    }
}

fn create_changed_error() -> Error {
    Error::new("changed", "it changed in the meantime")
}

fn has_content(path: &Path, metadata: &Metadata, entry: Entry) -> Result<bool> {
    let is_same_kind = entry.kind() == metadata.mode() & KIND_MASK && !metadata.is_dir();
    Ok(is_same_kind && hash_file(path, entry.kind())? == entry.id)
}

struct Applier<'a> {
    reader: &'a Reader<'a>,
    root: PathBuf,
}

impl Applier<'_> {
    fn resolve_target(&self, change: &Change) -> Result<(PathBuf, Option<Metadata>)> {
        if has_kind(change.old, OMITTED) || has_kind(change.new, OMITTED) {
            return Err(Error::new("omitted", "it was omitted from a snapshot"));
        }
        resolve_path(&self.root, &change.path)
    }

    /// Fails unless `path` equals `old` and the store has an intact copy, so that replacing it loses nothing.
    fn check_saved(&self, path: &Path, metadata: &Metadata, old: Option<Entry>) -> Result<()> {
        match old {
            Some(old) if has_content(path, metadata, old)? => self.reader.copy_blob(&old.id, &mut io::sink()),
            _ => Err(create_changed_error()),
        }
    }

    /// A directory whose mode is set in the last step must be writable until then.
    fn make_writable(&self, change: &Change) -> Result<()> {
        if has_kind(change.old, DIRECTORY)
            && let Ok((path, Some(metadata))) = self.resolve_target(change)
            && metadata.is_dir()
            && metadata.mode() & OWNER_ACCESS != OWNER_ACCESS
        {
            fs::set_permissions(path, Permissions::from_mode(metadata.mode() | OWNER_ACCESS))?;
        }
        Ok(())
    }

    /// Removes what a rename cannot replace. A directory that is not empty stays.
    fn remove_old(&self, change: &Change) -> Result<()> {
        let Some(old) = change.old else { return Ok(()) };
        if change.new.is_some_and(|new| (new.kind() == DIRECTORY) == (old.kind() == DIRECTORY)) {
            return Ok(());
        }
        let (path, metadata) = match self.resolve_target(change) {
            Err(error) if error.code == "not_found" => return Ok(()),
            result => result?,
        };
        let Some(metadata) = metadata else { return Ok(()) };
        if change.new.is_some() && metadata.is_dir() != (old.kind() == DIRECTORY) {
            // It already has the new kind, and `create_new` compares the rest.
            return Ok(());
        } else if !metadata.is_dir() || old.kind() != DIRECTORY {
            self.check_saved(&path, &metadata, change.old)?;
            return Ok(fs::remove_file(path)?);
        }
        match fs::remove_dir(&path) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                fs::set_permissions(path, Permissions::from_mode(old.mode))?;
                change.new.map_or(Ok(()), |_| Err(Error::new("not_empty", "it is now a directory with other files")))
            }
            result => Ok(result?),
        }
    }

    fn create_new(&self, change: &Change) -> Result<()> {
        let Some(new) = change.new else { return Ok(()) };
        let (path, metadata) = self.resolve_target(change)?;
        match &metadata {
            None if new.kind() == DIRECTORY => Ok(fs::DirBuilder::new().mode(OWNER_ACCESS).create(path)?),
            Some(metadata) if new.kind() == DIRECTORY => {
                metadata.is_dir().then_some(()).ok_or_else(create_changed_error)
            }
            None => write_entry(self.reader, &path, new, None),
            Some(metadata) => match self.check_saved(&path, metadata, change.old) {
                Err(error) if !has_content(&path, metadata, new)? => Err(error),
                _ => write_entry(self.reader, &path, new, Some(metadata)),
            },
        }
    }

    fn set_directory_mode(&self, change: &Change) -> Result<()> {
        let Some(new) = change.new.filter(|new| new.kind() == DIRECTORY) else { return Ok(()) };
        match self.resolve_target(change)? {
            (path, Some(metadata)) if metadata.is_dir() => {
                Ok(fs::set_permissions(path, Permissions::from_mode(new.mode))?)
            }
            _ => Err(create_changed_error()),
        }
    }
}

/// Applies `changes`, which are in the order of `compare_trees`, and returns the error of each that failed.
/// It cannot be cancelled, because that would leave a partial restore.
pub fn apply_changes(reader: &Reader, root: &Path, changes: &[Change]) -> Result<Vec<Option<Error>>> {
    type Step<'a> = fn(&Applier<'a>, &Change) -> Result<()>;
    if !root.exists() {
        fs::create_dir_all(root)?;
    }
    let applier = Applier { reader, root: root.canonicalize()? };
    let steps: [(Step, bool); 4] = [
        (Applier::make_writable, false),
        (Applier::remove_old, true),
        (Applier::create_new, false),
        (Applier::set_directory_mode, true),
    ];
    let mut errors: Vec<Option<Error>> = changes.iter().map(|_| None).collect();
    for (step, deepest_first) in steps {
        for offset in 0..changes.len() {
            let index = if deepest_first { changes.len() - 1 - offset } else { offset };
            if errors[index].is_none() {
                errors[index] = step(&applier, &changes[index]).err();
            }
        }
    }
    Ok(errors)
}
