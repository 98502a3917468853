//! Tells a repository that was deleted or damaged from one that git's own commands have changed.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{Config, ErrorCode, ObjectType, Oid, Repository};
use gix_hash::Kind;

use crate::error::Result;
use crate::files::{as_path, read_metadata_file};
use crate::linked::{get_link_name, is_loose_object_name};
use crate::objects::{Reader, hash_file};
use crate::repository::{Backup, Summary};
use crate::store::LINKED;
use crate::tree::{DIRECTORY, Entry, FILE, OBJECT_FILE, OMITTED};
use crate::work_tree::{follow_pointer, open_repository, read_index};

/// A larger object file is compared by size alone.
const MAX_COMPARED_BYTES: u64 = 64 << 20;
/// The connectivity check ends after this many objects.
const MAX_VISITED_OBJECTS: usize = 500_000;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Intact,
    Missing,
    Damaged,
    /// Another repository is in its place.
    Replaced,
}

impl State {
    pub fn get_name(self) -> &'static str {
        ["intact", "missing", "damaged", "replaced"][self as usize]
    }
}

/// A file or directory in a backup.
pub struct SavedFile {
    /// Relative to the `.git`.
    pub path: PathBuf,
    pub entry: Entry,
    /// Where the store has an object file.
    pub link_path: Option<PathBuf>,
}

/// Returns the contents of `backup`, a directory before its children.
pub fn list_saved_files(reader: &Reader, backup: &Backup) -> Result<Vec<SavedFile>> {
    let mut files = Vec::new();
    let mut pending = Vec::from_iter((backup.contents.kind() == DIRECTORY).then(|| (Vec::new(), backup.contents.id)));
    while let Some((directory_path, tree_id)) = pending.pop() {
        for (name, entry) in reader.read_tree(&tree_id)?.into_iter().filter(|(_, entry)| entry.kind() != OMITTED) {
            let path = [&directory_path[..], &name].concat();
            if entry.kind() == DIRECTORY {
                pending.push(([&path[..], b"/"].concat(), entry.id));
            }
            let link_name = get_link_name(&directory_path, &name).filter(|_| entry.kind() == OBJECT_FILE);
            let link_path = link_name.map(|link_name| reader.store.path.join(LINKED).join(link_name));
            files.push(SavedFile { path: as_path(&path).into(), entry, link_path });
        }
    }
    Ok(files)
}

fn starts_with_object_id(line: &[u8]) -> bool {
    matches!(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count(), 40 | 64)
}

impl SavedFile {
    /// Whether git cannot work without this file, or loses history.
    fn is_essential(&self) -> bool {
        let is_submodule_config = self.path.starts_with("modules") && self.path.ends_with("config");
        is_submodule_config
            || matches!(self.path.to_str(), Some("HEAD" | "config" | "index" | "packed-refs" | "objects" | "refs"))
    }

    fn holds_objects(&self) -> bool {
        let is_pack = self.path.extension().is_some_and(|extension| extension == "pack" || extension == "idx");
        let is_loose = self.path.file_name().is_some_and(|name| is_loose_object_name(name.as_bytes()));
        self.entry.kind() == OBJECT_FILE && (is_pack || is_loose)
    }

    /// Whether this file exists in `git_directory` with content that git cannot have written.
    pub fn is_corrupt(&self, git_directory: &Path) -> bool {
        let path = git_directory.join(&self.path);
        let Ok(metadata) = path.metadata() else { return false };
        if let Some(link_path) = self.link_path.as_ref().filter(|_| self.holds_objects()) {
            let is_other_file = link_path.metadata().is_ok_and(|link| link.ino() != metadata.ino());
            return Entry::object_file(self.entry.mode, metadata.len()) != self.entry
                || is_other_file
                    && metadata.len() <= MAX_COMPARED_BYTES
                    && fs::read(&path).ok() != fs::read(link_path).ok();
        } else if self.entry.kind() != FILE || !metadata.is_file() {
            return false;
        }
        // What has not changed since the snapshot cannot be repaired from it.
        if hash_file(&path, FILE).is_ok_and(|id| id == self.entry.id) {
            return false;
        }
        match self.path.to_str() {
            Some("index") => [Kind::Sha1, Kind::Sha256].iter().all(|kind| read_index(&path, *kind, true).is_none()),
            Some("config") => {
                Config::open(&path).and_then(|config| config.get_i32("core.repositoryformatversion")).is_err()
            }
            Some("packed-refs") => read_metadata_file(&path).split(|byte| *byte == b'\n').any(|line| {
                !(line.is_empty() || line.starts_with(b"#") || line.starts_with(b"^") || starts_with_object_id(line))
            }),
            _ if self.path == Path::new("HEAD") || self.path.starts_with("refs") => {
                let content = read_metadata_file(&path);
                !(content.starts_with(b"ref: refs/") || starts_with_object_id(&content))
            }
            _ => false,
        }
    }
}

fn list_referenced_ids(repository: &Repository) -> Option<Vec<Oid>> {
    let references = repository.references().ok()?.collect::<std::result::Result<Vec<_>, _>>().ok()?;
    Some(
        references
            .iter()
            .filter_map(|reference| reference.target())
            .chain(repository.refname_to_id("HEAD").ok())
            .collect(),
    )
}

/// Whether the objects that the references and the index need exist. `git gc` removes only others.
fn is_connected(repository: &Repository, mut pending: Vec<Oid>) -> Option<bool> {
    let database = repository.odb().ok()?;
    let is_partial_clone = repository.config().ok()?.entries(Some(r"^remote\..*\.promisor$")).ok()?.next().is_some();
    if let (false, Ok(index)) = (is_partial_clone, repository.index()) {
        let is_missing = |entry: git2::IndexEntry| {
            entry.mode != u32::from(git2::FileMode::Commit) && entry.file_size > 0 && !database.exists(entry.id)
        };
        if index.iter().any(is_missing) {
            return Some(false);
        }
    }
    let mut visited = HashSet::new();
    while let Some(id) = pending.pop().filter(|_| visited.len() < MAX_VISITED_OBJECTS) {
        if !visited.insert(id) {
            continue;
        }
        let object = repository.find_object(id, None).ok()?;
        if let Some(commit) = object.as_commit() {
            pending.extend(commit.parent_ids());
            pending.extend((!is_partial_clone).then(|| commit.tree_id()));
        }
        pending.extend(object.as_tag().map(|tag| tag.target_id()));
        for entry in object.as_tree().into_iter().flatten() {
            match entry.kind() {
                Some(ObjectType::Tree) => pending.push(entry.id()),
                Some(ObjectType::Blob) if visited.insert(entry.id()) && !database.exists(entry.id()) => {
                    return Some(false);
                }
                _ => {}
            }
        }
    }
    Some(true)
}

/// Whether `HEAD` resolves to a commit, or names a branch that had none in the snapshot either.
pub fn has_valid_head(repository: &Repository, saved: &Summary) -> bool {
    match repository.head() {
        Ok(head) => head.peel_to_commit().is_ok(),
        Err(error) if error.code() == ErrorCode::UnbornBranch => {
            saved.commit.is_none() || Summary::read(Some(repository), repository.path()).branch != saved.branch
        }
        Err(_) => false,
    }
}

fn is_replaced(repository: &Repository, git_directory: &Path, saved: &Summary) -> bool {
    let Some(commit) = &saved.commit else { return false };
    Summary::read(Some(repository), git_directory).identity != saved.identity
        && repository.revparse_single(commit).is_err()
}

/// Whether the current branch fell back to an older packed value, which its reflog shows that git did not do.
fn has_lost_branch_tip(repository: &Repository, git_directory: &Path, saved: &Summary, files: &[SavedFile]) -> bool {
    let current = Summary::read(Some(repository), git_directory);
    let Some(branch) = saved.branch.as_ref().filter(|_| current.branch == saved.branch) else { return false };
    let reference = Path::new("refs/heads").join(branch);
    let reflog = Path::new("logs").join(&reference);
    let reflog_id = hash_file(&git_directory.join(&reflog), FILE).ok();
    current.commit != saved.commit
        && !git_directory.join(reference).exists()
        && files.iter().any(|file| file.path == reflog && Some(file.entry.id) == reflog_id)
}

/// Compares the `.git` at `git_path` with `backup`, whose contents are `files`.
pub fn check_repository(git_path: &Path, backup: &Backup, files: &[SavedFile]) -> State {
    let Ok(metadata) = git_path.symlink_metadata() else { return State::Missing };
    if metadata.is_file() {
        return if follow_pointer(git_path, "gitdir: ").is_some() { State::Intact } else { State::Replaced };
    } else if backup.contents.kind() != DIRECTORY {
        // `git init` in a submodule or a linked work tree whose pointer was deleted.
        let is_other = open_repository(git_path).is_some_and(|other| is_replaced(&other, git_path, &backup.summary));
        return if metadata.is_dir() && is_other { State::Replaced } else { State::Intact };
    }
    let repository = open_repository(git_path);
    if repository.as_ref().is_some_and(|repository| is_replaced(repository, git_path, &backup.summary)) {
        return State::Replaced;
    }
    let is_missing = |file: &SavedFile| !git_path.join(&file.path).exists();
    if files.iter().any(|file| file.is_essential() && is_missing(file) || file.is_corrupt(git_path)) {
        return State::Damaged;
    } else if !backup.summary.is_valid {
        return State::Intact;
    }
    let is_intact = repository.is_some_and(|repository| {
        let Some(referenced_ids) = list_referenced_ids(&repository) else { return false };
        let has_all_object_files = !files.iter().any(|file| file.holds_objects() && is_missing(file));
        has_valid_head(&repository, &backup.summary)
            && !has_lost_branch_tip(&repository, git_path, &backup.summary, files)
            && (has_all_object_files || is_connected(&repository, referenced_ids) == Some(true))
    });
    if is_intact { State::Intact } else { State::Damaged }
}
