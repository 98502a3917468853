//! Parses each archive format into entries for an `Extractor`.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;
use zip::ZipArchive;

use super::extract::{Entry, Extractor};

/// The tar crate reads long names and extended headers into memory, whatever their size.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_LINK_BYTES: u64 = 4096;

struct LimitedReader<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let remaining_bytes = self.1.get().checked_sub(count as u64);
        self.1.set(remaining_bytes.ok_or_else(|| io::Error::other("a header is larger than the limit of 1 MiB"))?);
        Ok(count)
    }
}

fn create_format_error(error: impl std::fmt::Display) -> io::Error {
    let cause: String = error.to_string().chars().take(100).collect();
    io::Error::other(format!("not a complete tar, tar.gz or zip archive ({cause})"))
}

fn read_tar(input: impl Read, extractor: &mut Extractor) -> io::Result<()> {
    let remaining_bytes = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader(input, &remaining_bytes));
    for entry in archive.entries()? {
        let mut entry = entry.map_err(create_format_error)?;
        let (name, size, header) = (entry.path()?.into_owned(), entry.size(), entry.header().clone());
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        extractor.count_usage(MAX_HEADER_BYTES - remaining_bytes.replace(size), 0)?;
        match header.entry_type() {
            EntryType::Directory => extractor.add_entry(&name, Entry::Directory),
            EntryType::Symlink => extractor.add_entry(&name, Entry::Symlink(target)),
            EntryType::Link => extractor.add_entry(&name, Entry::HardLink(target)),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let modified = header.mtime().ok().and_then(|time| UNIX_EPOCH.checked_add(Duration::from_secs(time)));
                extractor.add_entry(&name, Entry::File { content: &mut entry, size, mode: header.mode()?, modified })
            }
            EntryType::XGlobalHeader => Ok(()),
            _ => Err(io::Error::other(format!("the entry {name:?} is not a file, a directory or a link"))),
        }?;
        remaining_bytes.set(MAX_HEADER_BYTES);
    }
    // A gzip stream's checksum comes after the tar's last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(create_format_error)
}

fn read_zip(input: impl Read + Seek, extractor: &mut Extractor) -> io::Result<()> {
    let mut archive = ZipArchive::new(input).map_err(create_format_error)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(create_format_error)?;
        let name = PathBuf::from(String::from_utf8_lossy(entry.name_raw()).as_ref());
        let (size, mode) = (entry.size(), entry.unix_mode().unwrap_or(0));
        if entry.is_dir() {
            extractor.add_entry(&name, Entry::Directory)?;
        } else if entry.is_symlink() {
            extractor.add_entry(&name, Entry::Symlink(io::read_to_string(entry.take(MAX_LINK_BYTES))?.into()))?;
        } else {
            extractor.add_entry(&name, Entry::File { content: &mut entry, size, mode, modified: None })?;
        }
    }
    Ok(())
}

pub fn read_archive(file: &Path, mut extractor: Extractor) -> io::Result<()> {
    let mut input = BufReader::new(File::open(file)?);
    match input.fill_buf()? {
        [] => Err(create_format_error("the file is empty")),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => read_zip(input, &mut extractor),
        [0x1f, 0x8b, ..] => read_tar(MultiGzDecoder::new(input), &mut extractor),
        _ => read_tar(input, &mut extractor),
    }?;
    extractor.finish()
}
