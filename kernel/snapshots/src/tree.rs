//! The entries of a snapshot, and their encoding as git trees.
//!
//! A snapshot's tree differs from git's own: an entry has the file's complete mode, and there are three more kinds
//! of entry, `OMITTED`, `REPOSITORY` and `OBJECT_FILE`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io::Write;

use git2::Oid;

use crate::error::{Error, Result};

pub const KIND_MASK: u32 = 0o170000;
pub const FILE: u32 = 0o100000;
pub const SYMLINK: u32 = 0o120000;
pub const DIRECTORY: u32 = 0o040000;
/// A path that the snapshot does not cover. The id holds a `Reason` and a file's stamp.
pub const OMITTED: u32 = 0o160000;
/// A `.git`. The id names a tree that `repository::write_backup` wrote.
pub const REPOSITORY: u32 = 0o140000;
/// An immutable file of a repository, which is in the store's `linked` directory. The id holds its size.
pub const OBJECT_FILE: u32 = 0o010000;

pub type Id = [u8; 20];
pub type Tree = BTreeMap<Vec<u8>, Entry>;

/// The discriminants are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Ignored,
    Withheld,
    Skipped,
    Large,
    Deep,
    Special,
    Unreadable,
    Excess,
}

const REASON_NAMES: [&str; 8] = ["ignored", "withheld", "skipped", "large", "deep", "special", "unreadable", "excess"];

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub id: Id,
}

impl Entry {
    /// A path that was removed after its directory was listed. It is not stored.
    pub const VANISHED: Entry = Entry { mode: OMITTED, id: [0xff; 20] };

    /// `stamp` changes when the file does, so that a comparison lists the change.
    pub fn omitted(reason: Reason, stamp: u64) -> Entry {
        let mut id = [0xff; 20];
        id[0] = reason as u8;
        id[1..9].copy_from_slice(&stamp.to_le_bytes());
        Entry { mode: OMITTED, id }
    }

    /// The entry for a path that could not be read because of `error`.
    pub fn from_error(error: std::io::Error, stamp: u64) -> Entry {
        match error.kind() {
            std::io::ErrorKind::NotFound => Entry::VANISHED,
            _ => Entry::omitted(Reason::Unreadable, stamp),
        }
    }

    pub fn object_file(mode: u32, size: u64) -> Entry {
        let mut id = [0; 20];
        id[..8].copy_from_slice(&size.to_le_bytes());
        Entry { mode: OBJECT_FILE | mode & !KIND_MASK, id }
    }

    pub fn kind(&self) -> u32 {
        self.mode & KIND_MASK
    }

    pub fn get_reason_name(&self) -> Option<&'static str> {
        REASON_NAMES.get(self.id[0] as usize).copied().filter(|_| self.kind() == OMITTED)
    }
}

pub fn has_kind(entry: Option<Entry>, kind: u32) -> bool {
    entry.is_some_and(|entry| entry.kind() == kind)
}

pub fn to_oid(id: &Id) -> Oid {
    Oid::from_bytes(id).expect("an id has the length of a SHA-1")
}

pub fn format_id(id: &Id) -> String {
    gix_hash::ObjectId::from(*id).to_string()
}

pub fn parse_id(hex: &[u8]) -> Result<Id> {
    let id = gix_hash::ObjectId::from_hex(hex).ok().and_then(|id| id.as_bytes().try_into().ok());
    id.ok_or_else(|| Error::new("invalid_argument", format!("\"{}\" is not an object id", hex.escape_ascii())))
}

/// Git sorts a directory as if its name ended with a slash.
fn compare_in_git_order(left: &(&[u8], Entry), right: &(&[u8], Entry)) -> Ordering {
    let length = left.0.len().min(right.0.len());
    let get_next_byte =
        |(name, entry): &(&[u8], Entry)| name.get(length).copied().or((entry.kind() == DIRECTORY).then_some(b'/'));
    left.0[..length].cmp(&right.0[..length]).then_with(|| get_next_byte(left).cmp(&get_next_byte(right)))
}

pub fn encode_tree(mut entries: Vec<(&[u8], Entry)>) -> Vec<u8> {
    entries.retain(|(_, entry)| *entry != Entry::VANISHED);
    entries.sort_by(compare_in_git_order);
    let mut data = Vec::with_capacity(entries.len() * 48);
    for (name, entry) in entries {
        write!(data, "{:o} ", entry.mode).expect("a Vec accepts every write");
        data.extend_from_slice(name);
        data.push(0);
        data.extend_from_slice(&entry.id);
    }
    data
}

/// Returns `None` if `data` is malformed.
pub fn decode_tree(mut data: &[u8]) -> Option<Tree> {
    let mut tree = Tree::new();
    while !data.is_empty() {
        let (header, rest) = data.split_at(data.iter().position(|byte| *byte == 0)?);
        let (mode, name) = header.split_at(header.iter().position(|byte| *byte == b' ')?);
        let (id, rest) = rest[1..].split_first_chunk()?;
        let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
        tree.insert(name[1..].to_vec(), Entry { mode, id: *id });
        data = rest;
    }
    Some(tree)
}
