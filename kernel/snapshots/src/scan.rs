//! Lists one directory and decides what a snapshot covers in it, without reading the files.

use std::borrow::Cow;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{Dir, Mode, OFlags};

use crate::cache::{Cache, CachedFile, DirectoryStamps};
use crate::files::{FileStat, as_path};
use crate::gitignore::Rules;
use crate::linked::{get_link_name, is_loose_object_name};
use crate::options::{Options, WithheldPaths, contains_name};
use crate::tree::{DIRECTORY, Entry, FILE, OBJECT_FILE, OMITTED, Reason, SYMLINK};

pub const MAX_REPOSITORY_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Normal,
    /// In an ignored directory.
    Ignored,
    /// In an ignored dependency or build directory.
    Build,
    /// In a `.git`.
    Repository,
}

/// The budget that an entry counts toward.
#[derive(Clone, Copy, PartialEq)]
pub enum Charge {
    Exempt,
    Normal,
    Ignored,
}

pub struct Node<'a> {
    pub name: Cow<'a, [u8]>,
    pub entry: Entry,
    /// Whether the content must still be stored.
    pub is_pending: bool,
    pub size: u64,
    pub stamp: u64,
    /// Whether any further write changes `stamp`.
    pub is_stable: bool,
    pub matches_ignore_rule: bool,
    pub is_tracked: bool,
    /// Whether this is a `.git` that is backed up.
    pub is_repository: bool,
    pub charge: Charge,
    /// What the base snapshot has at this path.
    pub base_entry: Option<Entry>,
    /// For the children of a directory.
    pub scope: Scope,
}

impl Node<'_> {
    pub fn omit(&mut self, reason: Reason) {
        self.entry = Entry::omitted(reason, if self.entry.kind() == DIRECTORY { 0 } else { self.stamp });
        self.is_pending = false;
    }
}

/// A directory that is yet to be listed.
pub struct Request {
    /// Relative to the root, with a trailing slash. Empty for the root.
    pub path: Vec<u8>,
    /// The indexes of the parent directory and of the node in it.
    pub parent: Option<(usize, usize)>,
    pub rules: Option<Arc<Rules>>,
    pub scope: Scope,
    pub charge: Charge,
    pub depth: usize,
    /// As `DirectoryStamps::listing`.
    pub stamp: u64,
}

pub struct Directory<'a> {
    pub request: Request,
    pub rules: Arc<Rules>,
    pub stamps: DirectoryStamps,
    /// Sorted by name.
    pub nodes: Vec<Node<'a>>,
}

pub struct Listing<'a> {
    pub rules: Arc<Rules>,
    pub stamps: DirectoryStamps,
    pub nodes: Vec<Node<'a>>,
}

pub struct Scanner<'a> {
    pub root: &'a Path,
    pub root_handle: OwnedFd,
    /// The root's device, if the timestamps of its directories are reliable.
    pub reliable_device: Option<u64>,
    pub options: &'a Options,
    pub withheld: &'a WithheldPaths<'a>,
    pub cache: &'a Cache<'a>,
    pub base: &'a Cache<'a>,
    pub start_time_ns: i128,
    /// Set if a repository's object file was overwritten, since cached ids may refer to its former content.
    pub is_cache_invalid: AtomicBool,
}

/// Returns the sorted names, or `None` if there are more than `max_count`.
fn read_names<'a>(handle: &OwnedFd, max_count: u64) -> io::Result<Option<Vec<Cow<'a, [u8]>>>> {
    let mut names = Vec::new();
    for item in Dir::new(handle.try_clone()?)? {
        let item = item?;
        let name = item.file_name().to_bytes();
        if name != b"." && name != b".." {
            names.push(Cow::Owned(name.to_vec()));
        }
        if names.len() as u64 > max_count {
            return Ok(None);
        }
    }
    names.sort_unstable();
    Ok(Some(names))
}

/// Advances the sorted `files` to `name`, and returns the file if it is there.
fn seek_file<'a>(files: &mut &[CachedFile<'a>], name: &[u8]) -> Option<CachedFile<'a>> {
    loop {
        match files.first()?.name.cmp(name) {
            std::cmp::Ordering::Less => *files = &files[1..],
            std::cmp::Ordering::Equal => return files.split_off_first().copied(),
            std::cmp::Ordering::Greater => return None,
        }
    }
}

impl<'a> Scanner<'a> {
    /// The error is the entry that replaces the directory's own.
    pub fn list_directory(&self, request: &Request) -> Result<Listing<'a>, Entry> {
        let to_entry = |error| Entry::from_error(error, 0);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let relative_path = request.path.strip_suffix(b"/").unwrap_or(b".");
        let handle = rustix::fs::openat(&self.root_handle, relative_path, flags, Mode::empty());
        let handle = handle.map_err(io::Error::from).map_err(to_entry)?;

        let cached_directory = self.cache.directories.get(&request.path[..]);
        let cached_stamps = cached_directory.map(|directory| directory.stamps).unwrap_or_default();
        let cached_files = cached_directory.map(|directory| directory.list_files()).unwrap_or_default();
        let is_listing_cached = request.stamp != 0 && request.stamp == cached_stamps.listing;
        let max_count =
            if request.charge == Charge::Ignored { self.options.ignored_budget.max_files } else { u64::MAX };
        let names = if is_listing_cached && cached_files.len() as u64 <= max_count {
            cached_files.iter().map(|file| Cow::Borrowed(file.name)).collect()
        } else {
            read_names(&handle, max_count).map_err(to_entry)?.ok_or(Entry::omitted(Reason::Ignored, 0))?
        };

        let has_name = |name: &[u8]| names.binary_search_by(|candidate| candidate[..].cmp(name)).is_ok();
        let rules = self.load_rules(request, has_name);
        let mut scope = request.scope;
        if scope == Scope::Ignored && self.options.build_markers.iter().any(|marker| has_name(marker)) {
            scope = Scope::Build;
        }
        let stamps = DirectoryStamps {
            listing: request.stamp,
            ignore_rules: rules.digest.wrapping_add(scope as u64),
            index: rules.work_tree.index_stamp,
        };
        let base_files = self.base.directories.get(&request.path[..]).map(|base| base.list_files()).unwrap_or_default();
        let (mut cached_files, mut base_files) = (&cached_files[..], &base_files[..]);

        let root = self.root.as_os_str().as_bytes();
        let mut absolute_path = [root.strip_suffix(b"/").unwrap_or(root), b"/", &request.path].concat();
        let name_offset = absolute_path.len();
        let mut nodes = Vec::with_capacity(names.len());
        for name in names {
            absolute_path.truncate(name_offset);
            absolute_path.extend_from_slice(&name);
            let cached = seek_file(&mut cached_files, &name);
            let mut node = Node {
                entry: Entry::VANISHED,
                is_pending: false,
                size: 0,
                stamp: 0,
                is_stable: false,
                matches_ignore_rule: false,
                is_tracked: false,
                is_repository: false,
                charge: Charge::Exempt,
                base_entry: seek_file(&mut base_files, &name).map(|file| file.entry),
                scope,
                name,
            };
            let is_withheld = self.withheld.contains(&absolute_path);
            if let Some(cached) = cached.filter(|cached| cached.entry.kind() == OBJECT_FILE)
                && is_listing_cached
                && !is_withheld
                && is_loose_object_name(&node.name)
            {
                node.entry = cached.entry;
            } else {
                match FileStat::read(&handle, &node.name) {
                    Ok(stat) => self.copy_stat(&mut node, &stat),
                    Err(error) => node.entry = to_entry(error),
                }
                if node.entry.kind() != OMITTED && scope != Scope::Repository {
                    let path = &absolute_path[name_offset - request.path.len()..];
                    let cached = cached.filter(|_| cached_stamps.ignore_rules == stamps.ignore_rules);
                    match_ignore_rules(&mut node, path, &rules, cached, cached_stamps.index == stamps.index);
                }
                self.classify_node(&mut node, request, is_withheld);
                self.reuse_cached_id(&mut node, cached);
            }
            nodes.push(node);
        }
        Ok(Listing { rules, stamps, nodes })
    }

    fn load_rules(&self, request: &Request, has_name: impl Fn(&[u8]) -> bool) -> Arc<Rules> {
        let get_directory = || self.root.join(as_path(&request.path));
        match &request.rules {
            Some(rules) if request.scope == Scope::Repository => rules.clone(),
            _ if has_name(b".git") => Rules::for_top(&get_directory(), request.path.len(), &[]),
            None => Rules::for_top(self.root, 0, &self.options.ignore),
            Some(rules) if has_name(b".gitignore") || has_name(b".gitattributes") => {
                Rules::for_child(rules, &get_directory(), request.path.len())
            }
            Some(rules) => rules.clone(),
        }
    }

    fn copy_stat(&self, node: &mut Node, stat: &FileStat) {
        node.size = stat.size;
        node.stamp = stat.stamp;
        node.is_stable = stat.stable_from_ns < self.start_time_ns
            && (stat.kind() != DIRECTORY || Some(stat.device) == self.reliable_device);
        node.entry = match stat.kind() {
            FILE | SYMLINK | DIRECTORY => Entry { mode: stat.mode, id: [0; 20] },
            _ => Entry::omitted(Reason::Special, stat.stamp),
        };
    }

    /// Omits the node, or sets its charge and scope.
    fn classify_node(&self, node: &mut Node, request: &Request, is_withheld: bool) {
        let kind = node.entry.kind();
        let is_in_base = node.base_entry.is_some_and(|entry| entry.kind() != OMITTED);
        if kind == OMITTED {
            return;
        } else if is_withheld {
            return node.omit(Reason::Withheld);
        } else if kind == DIRECTORY && request.depth >= self.options.max_depth {
            return node.omit(Reason::Deep);
        } else if node.scope == Scope::Repository {
            return classify_repository_node(node, &request.path);
        } else if contains_name(&self.options.skip, &node.name) {
            if *node.name != *b".git" || node.scope != Scope::Normal && !is_in_base {
                return node.omit(Reason::Skipped);
            }
            node.is_repository = true;
            node.scope = Scope::Repository;
            return;
        }

        let is_ignored = node.matches_ignore_rule && !node.is_tracked;
        if kind == DIRECTORY && node.matches_ignore_rule && node.scope != Scope::Build {
            let is_build_directory = contains_name(&self.options.build_directories, &node.name);
            node.scope = if is_build_directory { Scope::Build } else { Scope::Ignored };
        }
        if node.is_tracked && kind == DIRECTORY && self.is_submodule(request, &node.name) {
            node.scope = Scope::Normal;
        }
        let is_too_large = kind == FILE && node.size > self.options.ignored_budget.max_file_bytes;
        if is_ignored && !is_in_base && (node.scope == Scope::Build || is_too_large) {
            node.omit(Reason::Ignored);
        } else if let Some(reason) = self.options.check_file(kind, node.size) {
            node.omit(reason);
        } else if !is_in_base {
            node.charge = if is_ignored { Charge::Ignored } else { Charge::Normal };
        }
    }

    fn is_submodule(&self, request: &Request, name: &[u8]) -> bool {
        self.root.join(as_path(&request.path)).join(as_path(name)).join(".git").exists()
    }

    fn reuse_cached_id(&self, node: &mut Node, cached: Option<CachedFile>) {
        let cached = cached.filter(|cached| cached.entry.kind() == node.entry.kind());
        match (node.entry.kind(), cached) {
            (OBJECT_FILE, Some(cached)) if cached.entry.id == node.entry.id => {}
            (OBJECT_FILE, Some(_)) => self.is_cache_invalid.store(true, Relaxed),
            (FILE | SYMLINK, Some(cached)) if cached.stamp == node.stamp => node.entry.id = cached.entry.id,
            (FILE | SYMLINK | OBJECT_FILE, _) => node.is_pending = true,
            _ => {}
        }
    }
}

/// `cached` is the result of an earlier call with the same rules.
fn match_ignore_rules(node: &mut Node, path: &[u8], rules: &Rules, cached: Option<CachedFile>, is_same_index: bool) {
    let is_directory = node.entry.kind() == DIRECTORY;
    // An omitted entry does not show whether it was a directory.
    let cached = cached.filter(|cached| cached.entry.kind() == node.entry.kind() || cached.stamp == node.stamp);
    node.matches_ignore_rule = match cached {
        Some(cached) => cached.matches_ignore_rule,
        None => node.scope != Scope::Normal || rules.is_ignored(path, is_directory),
    };
    node.is_tracked = match cached {
        Some(cached) if is_same_index => cached.is_tracked,
        _ => node.matches_ignore_rule && rules.work_tree.is_tracked(path),
    };
}

fn classify_repository_node(node: &mut Node, directory_path: &[u8]) {
    if node.entry.kind() != FILE {
        return;
    }
    if get_link_name(directory_path, &node.name).is_some() {
        node.entry = Entry::object_file(node.entry.mode, node.size);
    } else if node.name.ends_with(b".lock") || node.name.starts_with(b"tmp_") || node.name.starts_with(b".tmp-") {
        node.omit(Reason::Skipped);
    } else if node.size > MAX_REPOSITORY_FILE_BYTES {
        node.omit(Reason::Large);
    }
}
