//! The stat cache: what the store's latest snapshot found in each directory.
//!
//! The file has a header, the snapshot's id, a record for each directory, and a checksum. The garbage collector
//! removes it unless that snapshot is retained, so every id in it is in the store.

use std::fs;

use foldhash::HashMap;

use crate::error::Result;
use crate::files::compute_digest;
use crate::store::{CACHE, Store};
use crate::tree::{Entry, Id};

const HEADER: &[u8] = b"panto stat cache 2\n";

/// What the results for a directory depend on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct DirectoryStamps {
    /// Of the directory itself; 0 if its names may change without changing the stamp.
    pub listing: u64,
    pub ignore_rules: u64,
    pub index: u64,
}

#[derive(Clone, Copy)]
pub struct CachedDirectory<'a> {
    pub stamps: DirectoryStamps,
    pub tree_id: Id,
    files: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct CachedFile<'a> {
    pub name: &'a [u8],
    pub entry: Entry,
    /// 0 if the file may change without changing the stamp.
    pub stamp: u64,
    pub matches_ignore_rule: bool,
    pub is_tracked: bool,
}

#[derive(Default)]
pub struct Cache<'a> {
    pub snapshot_id: Option<Id>,
    /// By relative path, with a trailing slash.
    pub directories: HashMap<&'a [u8], CachedDirectory<'a>>,
}

fn take_array<const N: usize>(data: &mut &[u8]) -> Option<[u8; N]> {
    data.split_off(..N)?.try_into().ok()
}

fn take_u64(data: &mut &[u8]) -> Option<u64> {
    take_array(data).map(u64::from_le_bytes)
}

fn take_bytes<'a>(data: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take_array(data)?);
    data.split_off(..length as usize)
}

fn append_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    output.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    output.extend_from_slice(bytes);
}

impl<'a> CachedDirectory<'a> {
    /// Sorted by name.
    pub fn list_files(&self) -> Vec<CachedFile<'a>> {
        let mut data = self.files;
        let take_file = || {
            let name = take_bytes(&mut data)?;
            let entry = Entry { mode: u32::from_le_bytes(take_array(&mut data)?), id: take_array(&mut data)? };
            let stamp = take_u64(&mut data)?;
            let [matches_ignore_rule, is_tracked] = take_array(&mut data)?.map(|flag| flag != 0);
            Some(CachedFile { name, entry, stamp, matches_ignore_rule, is_tracked })
        };
        std::iter::from_fn(take_file).collect()
    }
}

impl<'a> Cache<'a> {
    /// Returns an empty cache if `data` is damaged or has another version.
    pub fn decode(data: &'a [u8]) -> Cache<'a> {
        Cache::decode_valid(data).unwrap_or_default()
    }

    fn decode_valid(data: &'a [u8]) -> Option<Cache<'a>> {
        let (data, checksum) = data.split_last_chunk()?;
        let (mut data, snapshot_id) = data
            .strip_prefix(HEADER)
            .filter(|_| compute_digest(data) == u64::from_le_bytes(*checksum))?
            .split_last_chunk()?;
        let mut directories = HashMap::default();
        while !data.is_empty() {
            let path = take_bytes(&mut data)?;
            let stamps = DirectoryStamps {
                listing: take_u64(&mut data)?,
                ignore_rules: take_u64(&mut data)?,
                index: take_u64(&mut data)?,
            };
            let tree_id = take_array(&mut data)?;
            directories.insert(path, CachedDirectory { stamps, tree_id, files: take_bytes(&mut data)? });
        }
        Some(Cache { snapshot_id: Some(*snapshot_id), directories })
    }
}

pub struct Encoder(Vec<u8>);

impl Encoder {
    pub fn with_capacity(byte_count: usize) -> Encoder {
        let mut data = Vec::with_capacity(byte_count);
        data.extend_from_slice(HEADER);
        Encoder(data)
    }

    /// `files` must be sorted by name.
    pub fn add_directory<'a>(
        &mut self,
        path: &[u8],
        stamps: DirectoryStamps,
        tree_id: &Id,
        files: impl Iterator<Item = CachedFile<'a>>,
    ) {
        let output = &mut self.0;
        append_bytes(output, path);
        output.extend([stamps.listing, stamps.ignore_rules, stamps.index].map(u64::to_le_bytes).as_flattened());
        output.extend_from_slice(tree_id);
        output.extend_from_slice(&[0; 4]);
        let start = output.len();
        for file in files.filter(|file| file.entry != Entry::VANISHED) {
            append_bytes(output, file.name);
            output.extend_from_slice(&file.entry.mode.to_le_bytes());
            output.extend_from_slice(&file.entry.id);
            output.extend_from_slice(&file.stamp.to_le_bytes());
            output.extend_from_slice(&[file.matches_ignore_rule.into(), file.is_tracked.into()]);
        }
        let length = (output.len() - start) as u32;
        output[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    pub fn finish(mut self, snapshot_id: &Id) -> Vec<u8> {
        self.0.extend_from_slice(snapshot_id);
        let checksum = compute_digest(&self.0[..]);
        self.0.extend_from_slice(&checksum.to_le_bytes());
        self.0
    }
}

pub fn read_cache_file(store: &Store) -> Vec<u8> {
    fs::read(store.path.join(CACHE)).unwrap_or_default()
}

pub fn write_cache_file(store: &Store, data: &[u8]) -> Result<()> {
    let file = store.create_temporary_file()?;
    std::io::Write::write_all(&mut file.as_file(), data)?;
    // ext4 waits for the disk when a rename replaces a file.
    _ = fs::remove_file(store.path.join(CACHE));
    Ok(store.publish_file(file, &store.path.join(CACHE))?)
}
