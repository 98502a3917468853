//! The backup of a `.git` inside a snapshot: a tree with its `contents` and a `summary`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Repository};

use crate::error::{Error, Result};
use crate::files::as_path;
use crate::objects::{Reader, Writer};
use crate::tree::{DIRECTORY, Entry, FILE, Id, OMITTED, REPOSITORY, encode_tree};

const CONTENTS: &[u8] = b"contents";
const SUMMARY: &[u8] = b"summary";

/// Stored as one line for each field.
#[derive(Default)]
pub struct Summary {
    /// Whether libgit2 could open the repository.
    pub is_valid: bool,
    /// Differs after the repository has been deleted and initialized again.
    pub identity: String,
    pub branch: Option<String>,
    pub commit: Option<String>,
}

impl Summary {
    pub fn read(repository: Option<&Repository>, git_directory: &Path) -> Summary {
        let Some(repository) = repository else { return Summary::default() };
        let head = repository.find_reference("HEAD").ok();
        let target = head.as_ref().and_then(|head| head.symbolic_target_bytes());
        let branch = target.map(|name| String::from_utf8_lossy(name.strip_prefix(b"refs/heads/").unwrap_or(name)));
        let identity = git_directory.join("objects").metadata().map(|metadata| {
            let creation_time =
                metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            format!("{} {}", metadata.ino(), creation_time.unwrap_or_default().as_nanos())
        });
        Summary {
            is_valid: true,
            identity: identity.unwrap_or_default(),
            branch: branch.map(String::from),
            commit: repository.refname_to_id("HEAD").ok().map(|id| id.to_string()),
        }
    }

    fn encode(&self) -> Vec<u8> {
        let [branch, commit] = [&self.branch, &self.commit].map(|field| field.as_deref().unwrap_or_default());
        format!("{}\n{}\n{branch}\n{commit}\n", self.is_valid, self.identity).into()
    }

    fn decode(data: &[u8]) -> Summary {
        let text = String::from_utf8_lossy(data);
        let mut lines = text.lines();
        let mut take_field = || lines.next().filter(|line| !line.is_empty()).map(String::from);
        Summary {
            is_valid: take_field().as_deref() == Some("true"),
            identity: take_field().unwrap_or_default(),
            branch: take_field(),
            commit: take_field(),
        }
    }
}

pub struct Backup {
    /// Of the `.git`, relative to the snapshot's root.
    pub path: PathBuf,
    pub id: Id,
    /// A directory, or the file or symlink that points to one.
    pub contents: Entry,
    pub summary: Summary,
}

/// Returns the entry that represents a `.git` with these `contents` in its parent's tree.
pub fn write_backup(writer: &mut Writer, contents: Entry, summary: &Summary) -> Result<Entry> {
    if contents.kind() == OMITTED {
        return Ok(contents);
    }
    let summary_id = writer.add_object(ObjectType::Blob, summary.encode())?;
    let encoded_tree = encode_tree(vec![(CONTENTS, contents), (SUMMARY, Entry { mode: FILE | 0o644, id: summary_id })]);
    Ok(Entry { mode: REPOSITORY, id: writer.add_object(ObjectType::Tree, encoded_tree)? })
}

fn read_backup(reader: &Reader, path: PathBuf, id: Id) -> Result<Backup> {
    let tree = reader.read_tree(&id)?;
    let (Some(&contents), Some(summary)) = (tree.get(CONTENTS), tree.get(SUMMARY)) else {
        return Err(Error::new("missing_object", format!("the backup of {} is malformed", path.display())));
    };
    Ok(Backup { path, id, contents, summary: Summary::decode(&reader.read_object(&summary.id)?.1) })
}

/// Returns the backups in `snapshot`, each before those below its work tree.
pub fn list_backups(reader: &Reader, snapshot: Id) -> Result<Vec<Backup>> {
    let mut backups = Vec::new();
    let mut pending = vec![(PathBuf::new(), snapshot)];
    while let Some((directory, tree_id)) = pending.pop() {
        for (name, entry) in reader.read_tree(&tree_id)? {
            match entry.kind() {
                DIRECTORY => pending.push((directory.join(as_path(&name)), entry.id)),
                REPOSITORY => backups.push(read_backup(reader, directory.join(as_path(&name)), entry.id)?),
                _ => {}
            }
        }
    }
    Ok(backups)
}

pub fn find_backup(reader: &Reader, snapshot: Id, path: &Path) -> Result<Backup> {
    let create_error = || Error::new("not_found", format!("the snapshot has no repository at {}", path.display()));
    let mut entry = Entry { mode: DIRECTORY, id: snapshot };
    for name in path {
        let tree = if entry.kind() == DIRECTORY { reader.read_tree(&entry.id)? } else { Default::default() };
        entry = *tree.get(name.as_encoded_bytes()).ok_or_else(create_error)?;
    }
    if entry.kind() == REPOSITORY { read_backup(reader, path.into(), entry.id) } else { Err(create_error()) }
}
