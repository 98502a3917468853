//! Reads and writes a store's objects. Bytes go between files and objects unchanged, so no filter can apply.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::{read::ZlibDecoder, write::ZlibEncoder};
use git2::{ObjectType, Odb, OdbLookupFlags, Repository};
use sha1::{Digest, Sha1};

use crate::error::{Error, Result};
use crate::files::open_regular_file;
use crate::pack;
use crate::store::{OBJECTS, Store};
use crate::tree::{Entry, Id, SYMLINK, Tree, decode_tree, format_id, to_oid};

/// A file for each object up to this size would cost far more than its bytes, so many of them share a pack.
const MAX_PACKED_OBJECT_BYTES: usize = 16 << 10;
const MIN_OBJECTS_IN_PACK: usize = 20;
const MAX_BUFFERED_BYTES: usize = 8 << 20;
const MIN_STREAMED_BYTES: u64 = 8 << 20;
const BLOCK_BYTES: u64 = 4096;

fn format_header(kind: ObjectType, size: u64) -> String {
    format!("{kind} {size}\0")
}

pub fn hash_object(kind: ObjectType, data: &[u8]) -> Id {
    Sha1::new_with_prefix(format_header(kind, data.len() as u64)).chain_update(data).finalize().into()
}

/// Copies `input` to `output`, and returns the SHA-1 of `header` followed by those bytes.
fn copy_and_hash(header: &[u8], input: impl Read, output: &mut dyn Write) -> io::Result<Id> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    let mut hasher = Sha1::new_with_prefix(header);
    loop {
        let chunk = input.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(hasher.finalize().into());
        }
        hasher.update(chunk);
        output.write_all(chunk)?;
        input.consume(length);
    }
}

/// Returns the id that the file or symlink at `path` would have as a blob.
pub fn hash_file(path: &Path, kind: u32) -> io::Result<Id> {
    if kind == SYMLINK {
        return Ok(hash_object(ObjectType::Blob, &fs::read_link(path)?.into_os_string().into_vec()));
    }
    let (file, size) = open_regular_file(path, u64::MAX)?;
    copy_and_hash(format_header(ObjectType::Blob, size).as_bytes(), file, &mut io::sink())
}

fn create_missing_error(id: &Id) -> Error {
    Error::new("missing_object", format!("object {} is missing from the snapshot store or damaged", format_id(id)))
}

/// For one thread. It does not see packs that are added after its first use, unless a lookup fails.
pub struct Reader<'a> {
    pub store: &'a Store,
    repository: OnceCell<Repository>,
}

impl<'a> Reader<'a> {
    pub fn new(store: &'a Store) -> Self {
        Reader { store, repository: OnceCell::new() }
    }

    fn get_database(&self) -> Result<Odb<'_>> {
        let repository = match self.repository.get() {
            Some(repository) => repository,
            None => {
                let repository = Repository::open_bare(&self.store.path)?;
                self.repository.get_or_init(|| repository)
            }
        };
        Ok(repository.odb()?)
    }

    fn get_loose_path(&self, id: &Id) -> PathBuf {
        let hex = format_id(id);
        self.store.path.join(format!("{OBJECTS}/{}/{}", &hex[..2], &hex[2..]))
    }

    /// Whether the store has the object, with a readable header that states `size`.
    pub fn has_object(&self, id: &Id, size: u64) -> bool {
        let Ok(database) = self.get_database() else { return false };
        database.exists_ext(to_oid(id), OdbLookupFlags::NO_REFRESH)
            && database.read_header(to_oid(id)).is_ok_and(|(stored_size, _)| stored_size as u64 == size)
    }

    /// libgit2 verifies the content against `id`.
    pub fn read_object(&self, id: &Id) -> Result<(ObjectType, Vec<u8>)> {
        let database = self.get_database()?;
        let object = database.read(to_oid(id)).map_err(|_| create_missing_error(id))?;
        Ok((object.kind(), object.data().to_vec()))
    }

    pub fn read_tree(&self, id: &Id) -> Result<Tree> {
        decode_tree(&self.read_object(id)?.1).ok_or_else(|| create_missing_error(id))
    }

    /// Writes a blob's content to `output`, and fails if that did not match `id`. A loose blob is streamed.
    pub fn copy_blob(&self, id: &Id, output: &mut dyn Write) -> Result<()> {
        let Ok(file) = File::open(self.get_loose_path(id)) else {
            return Ok(output.write_all(&self.read_object(id)?.1)?);
        };
        let mut content = BufReader::new(ZlibDecoder::new(file));
        let mut header = Vec::new();
        content.read_until(0, &mut header).map_err(|_| create_missing_error(id))?;
        if copy_and_hash(&header, content, output)? == *id { Ok(()) } else { Err(create_missing_error(id)) }
    }
}

/// What has been added to a store.
#[derive(Default)]
pub struct Additions {
    /// An upper bound.
    pub bytes: u64,
    /// The paths to sync.
    pub files: Vec<PathBuf>,
}

impl Additions {
    pub fn add_file(&mut self, path: PathBuf, size: u64) {
        self.bytes += size + BLOCK_BYTES;
        self.files.push(path);
    }

    pub fn merge(&mut self, other: Additions) {
        self.bytes += other.bytes;
        self.files.extend(other.files);
    }
}

/// For one thread. An object is in the store only after `finish`.
pub struct Writer<'a> {
    pub reader: Reader<'a>,
    pub additions: Additions,
    buffered: pack::Objects,
    buffered_bytes: usize,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store) -> Self {
        let reader = Reader::new(store);
        Writer { reader, additions: Additions::default(), buffered: pack::Objects::new(), buffered_bytes: 0 }
    }

    pub fn add_object(&mut self, kind: ObjectType, data: Vec<u8>) -> Result<Id> {
        self.add_compressed_object(kind, data, Compression::fast())
    }

    fn add_compressed_object(&mut self, kind: ObjectType, data: Vec<u8>, compression: Compression) -> Result<Id> {
        let id = hash_object(kind, &data);
        if self.reader.has_object(&id, data.len() as u64) {
            return Ok(id);
        } else if data.len() > MAX_PACKED_OBJECT_BYTES {
            return self.write_loose(kind, data.len() as u64, &data[..], compression);
        }
        self.buffer_object(id, kind, data)?;
        Ok(id)
    }

    /// Stores the file or symlink at `path`, and returns `entry` with its id. The inner error is one of reading.
    pub fn add_file(
        &mut self,
        path: &Path,
        entry: Entry,
        max_bytes: u64,
        compression: Compression,
    ) -> Result<io::Result<Entry>> {
        let content = if entry.kind() == SYMLINK {
            fs::read_link(path).map(|target| target.into_os_string().into_vec())
        } else {
            match open_regular_file(path, max_bytes) {
                Ok((file, size)) if size >= MIN_STREAMED_BYTES => {
                    let id = self.write_loose(ObjectType::Blob, size, file, compression);
                    return match id {
                        Err(error) if error.code == "changed" => Ok(Err(io::Error::other(error.message))),
                        id => Ok(Ok(Entry { id: id?, ..entry })),
                    };
                }
                opened => opened.and_then(|(file, size)| {
                    let mut data = Vec::with_capacity(size as usize + 1);
                    file.take(size).read_to_end(&mut data).map(|_| data)
                }),
            }
        };
        match content {
            Ok(data) => Ok(Ok(Entry { id: self.add_compressed_object(ObjectType::Blob, data, compression)?, ..entry })),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Adds an object even if the store has it.
    pub fn buffer_object(&mut self, id: Id, kind: ObjectType, data: Vec<u8>) -> Result<()> {
        self.buffered_bytes += data.len();
        self.buffered.insert(id, (kind, data));
        if self.buffered_bytes > MAX_BUFFERED_BYTES { self.write_pack() } else { Ok(()) }
    }

    fn write_loose(&mut self, kind: ObjectType, size: u64, input: impl Read, compression: Compression) -> Result<Id> {
        let store = self.reader.store;
        let file = store.create_temporary_file()?;
        let header = format_header(kind, size);
        let mut encoder = ZlibEncoder::new(file.as_file(), compression);
        encoder.write_all(header.as_bytes())?;
        let mut input = input.take(size);
        let id = copy_and_hash(header.as_bytes(), &mut input, &mut encoder)?;
        if input.limit() > 0 {
            return Err(Error::new("changed", "it was truncated while it was read"));
        }
        encoder.finish()?;
        let path = self.reader.get_loose_path(&id);
        store.publish_file(file, &path)?;
        self.additions.add_file(path, size);
        Ok(id)
    }

    fn write_pack(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        for (name, content) in pack::encode_files(&std::mem::take(&mut self.buffered))? {
            let path = self.reader.store.path.join(OBJECTS).join("pack").join(name);
            self.reader.store.write_file(&path, &content)?;
            self.additions.add_file(path, content.len() as u64);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Additions> {
        if self.buffered.len() >= MIN_OBJECTS_IN_PACK {
            self.write_pack()?;
        }
        for (kind, data) in std::mem::take(&mut self.buffered).into_values() {
            self.write_loose(kind, data.len() as u64, &data[..], Compression::fast())?;
        }
        Ok(self.additions)
    }
}
