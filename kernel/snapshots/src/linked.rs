//! Retains the object files of repositories. They are immutable and named by their content, so a hard link is a
//! backup that `git gc` cannot remove. It also gives the store the blobs of clean files without reading them.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::files::{as_path, open_regular_file};
use crate::objects::Additions;
use crate::store::{LINKED, Store};

const SHA1_HEX_LENGTH: usize = 40;
const SHA256_HEX_LENGTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// Unlike a link, a copy also survives a write into the original.
    Copy,
    LinkOrCopy,
    LinkOnly,
}

fn is_hex(text: &[u8], lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.iter().all(u8::is_ascii_hexdigit)
}

pub fn is_loose_object_name(name: &[u8]) -> bool {
    is_hex(name, &[SHA1_HEX_LENGTH - 2, SHA256_HEX_LENGTH - 2])
}

/// Returns the path below `LINKED` for a loose object, a pack or a Git LFS object; `None` for any other file.
/// `directory_path` ends with a slash.
pub fn get_link_name(directory_path: &[u8], name: &[u8]) -> Option<PathBuf> {
    let mut ancestors = directory_path.rsplit(|byte| *byte == b'/').skip(1);
    let (parent, grandparent) = (ancestors.next()?, ancestors.next()?);
    let directory: &[u8] = if grandparent == b"objects" && parent == b"pack" {
        let (checksum, extension) = str::from_utf8(name.strip_prefix(b"pack-")?).ok()?.split_once('.')?;
        match (checksum.len(), extension) {
            (SHA1_HEX_LENGTH, "pack" | "idx") => b"pack",
            (_, "pack" | "idx" | "rev" | "bitmap") => b"other",
            _ => return None,
        }
    } else if grandparent == b"objects" && is_hex(parent, &[2]) && is_loose_object_name(name) {
        parent
    } else if ancestors.next()? == b"objects" && is_hex(name, &[SHA256_HEX_LENGTH]) {
        b"other"
    } else {
        return None;
    };
    Some(as_path(directory).join(as_path(name)))
}

fn create_link(source: &Path, target: &Path) -> io::Result<()> {
    match fs::hard_link(source, target) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(target.with_file_name(""))?;
            fs::hard_link(source, target)
        }
        result => result,
    }
}

/// Retains `source`, which has `size`, as `link_name`. The inner error is one of reading or linking `source`.
pub fn retain_file(
    store: &Store,
    source: &Path,
    size: u64,
    link_name: &Path,
    method: Method,
    additions: &mut Additions,
) -> Result<io::Result<()>> {
    let target = store.path.join(LINKED).join(link_name);
    match target.metadata() {
        // Of two files with one name, the shorter was truncated.
        Ok(metadata) if metadata.len() >= size => return Ok(Ok(())),
        Ok(_) => _ = fs::remove_file(&target),
        Err(_) => {}
    }
    if method != Method::Copy {
        match create_link(source, &target) {
            Ok(()) => {
                // The content is on the disk already, so only the directory needs a sync.
                additions.add_file(target.with_file_name(""), size);
                return Ok(Ok(()));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(Ok(())),
            Err(error) if method == Method::LinkOnly => return Ok(Err(error)),
            Err(_) => {}
        }
    }
    let mut input = match open_regular_file(source, u64::MAX) {
        Ok((input, _)) => input,
        Err(error) => return Ok(Err(error)),
    };
    let mut copy = store.create_temporary_file()?;
    io::copy(&mut input, copy.as_file_mut())?;
    store.publish_file(copy, &target)?;
    additions.add_file(target, size);
    Ok(Ok(()))
}

/// Links the packs of a repository outside the snapshot's root, as a linked work tree has it.
pub fn link_external_packs(store: &Store, common_directory: &Path, additions: &mut Additions) -> Result<()> {
    for item in fs::read_dir(common_directory.join("objects/pack")).into_iter().flatten().flatten() {
        let link_name = get_link_name(b"objects/pack/", item.file_name().as_encoded_bytes());
        if let (Some(link_name), Ok(metadata)) = (link_name.filter(|name| name.starts_with("pack")), item.metadata()) {
            // Without the link, the files are read instead.
            _ = retain_file(store, &item.path(), metadata.len(), &link_name, Method::LinkOnly, additions)?;
        }
    }
    Ok(())
}
