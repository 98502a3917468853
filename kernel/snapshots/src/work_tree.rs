//! Reads a work tree's configuration and index. Nothing is written, and no program that they name is run.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use git2::{Config, ConfigLevel, Repository, RepositoryOpenFlags};
use gix_hash::Kind;
use gix_index::entry::{Mode, Stage};

use crate::files::{FileStat, as_path, compute_stamp, read_metadata_file};
use crate::repository::Summary;
use crate::tree::Id;

pub struct WorkTree {
    /// The length of the top directory's path, relative to the snapshot's root and with its trailing slash.
    prefix_length: usize,
    git_directory: PathBuf,
    pub common_directory: PathBuf,
    pub ignore_case: bool,
    pub excludes_files: Vec<PathBuf>,
    pub attributes_files: Vec<PathBuf>,
    pub summary: Summary,
    pub index_stamp: u64,
    hash_kind: Kind,
    index: OnceLock<Option<gix_index::File>>,
    lowercase_paths: OnceLock<Vec<Vec<u8>>>,
}

/// Returns the directory that a file such as a linked work tree's `.git` names after `prefix`.
pub fn follow_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let content = read_metadata_file(file);
    let target = content.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    (!target.is_empty()).then(|| file.with_file_name("").join(as_path(target)))
}

pub fn open_repository(git_path: &Path) -> Option<Repository> {
    // Reading a pipe would block.
    let is_special = |name| git_path.join(name).metadata().is_ok_and(|metadata| !metadata.is_file());
    if ["HEAD", "config", "packed-refs"].into_iter().any(is_special) {
        return None;
    }
    let flags = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::FROM_ENV;
    Repository::open_ext(git_path, flags, [""; 0]).ok()
}

pub fn read_index(path: &Path, hash_kind: Kind, verify_checksum: bool) -> Option<gix_index::File> {
    path.is_file().then(|| gix_index::File::at(path, hash_kind, !verify_checksum, Default::default()).ok())?
}

/// For a directory without a repository, or with one that libgit2 rejects.
fn read_config_files(repository_config: &Path) -> Option<Config> {
    let mut config = Config::open_default().ok()?;
    if repository_config.is_file() {
        _ = config.add_file(repository_config, ConfigLevel::Local, false);
    }
    Some(config)
}

fn get_default_user_file(name: &str) -> Option<PathBuf> {
    let config_home = env::var_os("XDG_CONFIG_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
    Some(config_home.or_else(|| Some(env::home_dir()?.join(".config")))?.join("git").join(name))
}

/// Whether the sorted `entries` hold `path`, a path below it, or a sparse directory above it.
fn contains_path<'a, T>(entries: &'a [T], get_path: impl Fn(&'a T) -> &'a [u8], path: &[u8]) -> bool {
    let find_next = |key: &[u8]| {
        let mut range = 0..entries.len();
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            range = if get_path(&entries[middle]) < key { middle + 1..range.end } else { range.start..middle };
        }
        range.start
    };
    let get_path_at = |index: usize| entries.get(index).map(&get_path);
    let directory_path = [path, b"/"].concat();
    let next = find_next(path);
    get_path_at(next) == Some(path)
        || get_path_at(find_next(&directory_path)).is_some_and(|entry| entry.starts_with(&directory_path))
        || get_path_at(next.wrapping_sub(1)).is_some_and(|entry| entry.ends_with(b"/") && path.starts_with(entry))
}

impl WorkTree {
    /// `top` need not have a `.git`.
    pub fn open(top: &Path, prefix_length: usize) -> WorkTree {
        let git_path = top.join(".git");
        let git_directory = follow_pointer(&git_path, "gitdir: ").unwrap_or(git_path);
        let common_directory = follow_pointer(&git_directory.join("commondir"), "").unwrap_or(git_directory.clone());
        let repository = open_repository(&git_directory);
        let config = repository.as_ref().and_then(|repository| repository.config().ok());
        let config = config.or_else(|| read_config_files(&common_directory.join("config")));
        let config = config.as_ref();
        let list_files = |key: &str, user_file: &str, repository_file: &str| {
            let configured_path = config.and_then(|config| config.get_path(key).ok()).map(|path| top.join(path));
            let paths =
                [configured_path.or(get_default_user_file(user_file)), Some(common_directory.join(repository_file))];
            paths.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect()
        };
        let object_format = config.and_then(|config| config.get_string("extensions.objectformat").ok());
        WorkTree {
            prefix_length,
            ignore_case: config.is_some_and(|config| config.get_bool("core.ignorecase").unwrap_or(false)),
            excludes_files: list_files("core.excludesfile", "ignore", "info/exclude"),
            attributes_files: list_files("core.attributesfile", "attributes", "info/attributes"),
            summary: Summary::read(repository.as_ref(), &git_directory),
            index_stamp: FileStat::read_path(&git_directory.join("index")).map_or(0, |stat| stat.stamp),
            hash_kind: if object_format.as_deref() == Some("sha256") { Kind::Sha256 } else { Kind::Sha1 },
            index: OnceLock::new(),
            lowercase_paths: OnceLock::new(),
            git_directory,
            common_directory,
        }
    }

    fn get_index(&self) -> Option<&gix_index::File> {
        self.index.get_or_init(|| read_index(&self.git_directory.join("index"), self.hash_kind, false)).as_ref()
    }

    /// Whether git tracks `path`, which is relative to the snapshot's root, or something below it.
    pub fn is_tracked(&self, path: &[u8]) -> bool {
        let Some(index) = self.get_index() else { return false };
        let path = &path[self.prefix_length..];
        if !self.ignore_case {
            return contains_path(index.entries(), |entry| entry.path(index).as_ref(), path);
        }
        let lowercase_paths = self.lowercase_paths.get_or_init(|| {
            let mut paths: Vec<_> =
                index.entries().iter().map(|entry| entry.path(index).to_ascii_lowercase()).collect();
            paths.sort_unstable();
            paths
        });
        contains_path(lowercase_paths, Vec::as_slice, &path.to_ascii_lowercase())
    }

    /// Returns the blob id in the index for `path`, if git read the file when it had `stamp`. The blob may be the
    /// result of a conversion, and so differ from the file.
    pub fn find_clean_blob(&self, path: &[u8], stamp: u64) -> Option<Id> {
        let index = self.get_index()?;
        let entry = index.entry_by_path_and_stage(path[self.prefix_length..].into(), Stage::Unconflicted)?;
        let stat = entry.stat;
        let times = [stat.mtime.secs, stat.mtime.nsecs, stat.ctime.secs, stat.ctime.nsecs];
        // A file that is not older than the index may have changed again within one timestamp.
        let (seconds, nanoseconds) = (times[0], times[1]).max((times[2], times[3]));
        let index_time = index.timestamp();
        let is_racy = (i64::from(seconds), nanoseconds) >= (index_time.unix_seconds(), index_time.nanoseconds());
        if is_racy || entry.mode == Mode::COMMIT || compute_stamp(stat.ino, stat.size.into(), times) != stamp {
            return None;
        }
        entry.id.as_bytes().try_into().ok()
    }
}
