//! Writes an archive's entries into a new directory, and never outside it.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use panto_base::jobs::Sender;

pub struct Limits {
    pub bytes: u64,
    pub entries: u64,
    pub depth: usize,
}

pub enum Entry<'a> {
    Directory,
    File { content: &'a mut dyn Read, size: u64, mode: u32, modified: Option<SystemTime> },
    Symlink(PathBuf),
    HardLink(PathBuf),
}

pub struct Extractor<'a> {
    root: &'a Path,
    limits: Limits,
    bytes: u64,
    entries: u64,
    /// Created last, so that no entry is written through a symlink.
    symlinks: Vec<(PathBuf, PathBuf)>,
    sender: &'a Sender,
}

fn add_entry_context(name: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("the entry {name:?}: {error}"))
}

fn create_traversal_error() -> io::Error {
    io::Error::other("the path resolves outside the archive")
}

fn normalize_path(name: &Path) -> io::Result<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| if let Component::Normal(part) = part { Ok(part) } else { Err(create_traversal_error()) })
        .collect()
}

/// `..` is allowed only at the start of `target`, where it traverses real directories. Later it could follow a symlink.
fn check_symlink(name: &Path, target: &Path) -> io::Result<()> {
    let mut parts = target.components().filter(|part| *part != Component::CurDir).peekable();
    for _ in 1..name.components().count() {
        parts.next_if_eq(&Component::ParentDir);
    }
    normalize_path(&parts.collect::<PathBuf>()).map(drop)
}

impl<'a> Extractor<'a> {
    pub fn new(root: &'a Path, limits: Limits, sender: &'a Sender) -> io::Result<Self> {
        fs::create_dir(root)?;
        Ok(Extractor { root, limits, bytes: 0, entries: 0, symlinks: Vec::new(), sender })
    }

    pub fn count_usage(&mut self, bytes: u64, entries: u64) -> io::Result<()> {
        (self.bytes, self.entries) = (self.bytes.saturating_add(bytes), self.entries + entries);
        if self.bytes > self.limits.bytes {
            Err(io::Error::other(format!("the archive expands past the limit of {} MiB", self.limits.bytes >> 20)))
        } else if self.entries > self.limits.entries {
            Err(io::Error::other(format!("the archive has more than the limit of {} entries", self.limits.entries)))
        } else if self.sender.is_closed() {
            Err(io::Error::other("cancelled"))
        } else {
            Ok(())
        }
    }

    fn create_directory(&mut self, directory: &Path) -> io::Result<()> {
        // Implicit parent directories count toward the entry limit too.
        self.count_usage(0, directory.ancestors().take_while(|ancestor| !ancestor.is_dir()).count() as u64)?;
        fs::create_dir_all(directory)
    }

    fn write_entry(&mut self, name: &Path, entry: Entry) -> io::Result<()> {
        let name = normalize_path(name)?;
        let path = self.root.join(&name);
        if name.components().count() > self.limits.depth {
            return Err(io::Error::other(format!(
                "the path is deeper than the limit of {} directories",
                self.limits.depth
            )));
        }
        let parent = name.parent().map(|parent| self.root.join(parent));
        self.create_directory(parent.as_deref().unwrap_or(self.root))?;
        match entry {
            Entry::Directory => fs::create_dir_all(path),
            Entry::HardLink(target) => fs::hard_link(self.root.join(normalize_path(&target)?), path),
            Entry::Symlink(target) => check_symlink(&name, &target).map(|()| self.symlinks.push((name, target))),
            Entry::File { content, size, mode, modified } => {
                let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
                let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?;
                // Reading past the declared size detects an incorrect size, and triggers a zip entry's checksum
                // verification.
                if io::copy(&mut content.take(size + 1), &mut file)? != size {
                    return Err(io::Error::other("the content is truncated or corrupt"));
                }
                modified.map_or(Ok(()), |time| file.set_modified(time))
            }
        }
    }

    pub fn add_entry(&mut self, name: &Path, entry: Entry) -> io::Result<()> {
        let bytes = match &entry {
            Entry::File { size, .. } => *size,
            Entry::Symlink(target) => target.as_os_str().len() as u64,
            _ => 0,
        };
        self.count_usage(bytes, 1)?;
        self.write_entry(name, entry).map_err(add_entry_context(name))
    }

    pub fn finish(self) -> io::Result<()> {
        self.symlinks
            .iter()
            .try_for_each(|(name, target)| symlink(target, self.root.join(name)).map_err(add_entry_context(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_current_directory_components() {
        assert_eq!(normalize_path(Path::new("./a/./b/")).unwrap(), Path::new("a/b"));
    }

    #[test]
    fn rejects_absolute_paths_and_parent_components() {
        for name in ["/a", "../a", "a/../b"] {
            assert!(normalize_path(Path::new(name)).is_err(), "{name}");
        }
    }

    #[test]
    fn accepts_symlinks_that_resolve_inside_the_archive() {
        for (name, target) in [("link", "file"), ("a/link", "../file"), ("a/b/link", "../../c/file")] {
            assert!(check_symlink(Path::new(name), Path::new(target)).is_ok(), "{name} -> {target}");
        }
    }

    #[test]
    fn rejects_symlinks_that_could_resolve_outside_the_archive() {
        for (name, target) in [("link", ".."), ("a/link", "../../file"), ("link", "/file"), ("a/link", "b/..")] {
            assert!(check_symlink(Path::new(name), Path::new(target)).is_err(), "{name} -> {target}");
        }
    }
}
