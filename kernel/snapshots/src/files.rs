//! Reads the metadata and content of files without following symlinks or blocking on pipes.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::tree::{DIRECTORY, KIND_MASK, SYMLINK};

/// Two writes this far apart may get one timestamp: on a file system that stores whole seconds, and on any other.
const COARSE_RESOLUTION_NS: i128 = 3_000_000_000;
const FINE_RESOLUTION_NS: i128 = 100_000_000;
const MAX_METADATA_FILE_BYTES: u64 = 100 << 20;

pub fn compute_digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// A digest that changes when a file does. It takes the fields as git's index has them, so that the two compare.
pub fn compute_stamp(inode: u32, size: u64, times: [u32; 4]) -> u64 {
    compute_digest((inode, size, times))
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub struct FileStat {
    pub mode: u32,
    pub size: u64,
    pub device: u64,
    pub stamp: u64,
    /// From this Unix time on, any write changes `stamp`.
    pub stable_from_ns: i128,
}

impl FileStat {
    #[allow(clippy::unnecessary_cast, reason = "the field types differ between platforms")]
    pub fn read(directory: impl AsFd, name: &[u8]) -> io::Result<FileStat> {
        let stat = rustix::fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let times = [stat.st_mtime as i64, stat.st_mtime_nsec as i64, stat.st_ctime as i64, stat.st_ctime_nsec as i64];
        let (seconds, nanoseconds) = (times[0], times[1]).max((times[2], times[3]));
        let resolution = if times[1] == 0 || times[3] == 0 { COARSE_RESOLUTION_NS } else { FINE_RESOLUTION_NS };
        let mode = stat.st_mode as u32;
        Ok(FileStat {
            mode: if mode & KIND_MASK == SYMLINK { SYMLINK } else { mode },
            size: stat.st_size as u64,
            device: stat.st_dev as u64,
            stamp: compute_stamp(stat.st_ino as u32, stat.st_size as u64, times.map(|time| time as u32)),
            stable_from_ns: i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds) + resolution,
        })
    }

    pub fn read_path(path: &Path) -> io::Result<FileStat> {
        FileStat::read(rustix::fs::CWD, path.as_os_str().as_bytes())
    }

    pub fn kind(&self) -> u32 {
        self.mode & KIND_MASK
    }

    /// The stamp for an omitted entry. A directory's is constant, because changes inside it are not listed.
    pub fn get_omitted_stamp(&self) -> u64 {
        if self.kind() == DIRECTORY { 0 } else { self.stamp }
    }
}

/// Returns the open file and its size. Fails unless `path` is a regular file of at most `max_bytes`.
pub fn open_regular_file(path: &Path, max_bytes: u64) -> io::Result<(File, u64)> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > max_bytes {
        return Err(ErrorKind::InvalidData.into());
    }
    Ok((file, metadata.len()))
}

/// Returns the content of a file such as `.gitignore`, or nothing if it is missing, unreadable or a symlink.
pub fn read_metadata_file(path: &Path) -> Vec<u8> {
    let mut content = Vec::new();
    if let Ok((file, size)) = open_regular_file(path, MAX_METADATA_FILE_BYTES) {
        content.reserve(size as usize + 1);
        _ = file.take(size).read_to_end(&mut content);
    }
    content
}

/// Whether the file system is known to update a directory's timestamps whenever its list of names changes.
#[cfg(target_os = "linux")]
pub fn has_reliable_directory_times(directory: impl AsFd) -> bool {
    // ext2 to ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS and ZFS.
    const MAGIC_NUMBERS: [u32; 7] = [0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0xf2f52010, 0x2fc12fc1];
    rustix::fs::fstatfs(directory).is_ok_and(|stat| MAGIC_NUMBERS.contains(&(stat.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn has_reliable_directory_times(_: impl AsFd) -> bool {
    false
}
