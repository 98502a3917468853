//! Creates a snapshot of single paths, rooted at `/`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use git2::ObjectType;
use panto_base::jobs::Sender;

use crate::error::{Error, Result, check_cancelled};
use crate::files::FileStat;
use crate::objects::{Additions, Writer};
use crate::options::{Options, WithheldPaths, contains_name};
use crate::store::Store;
use crate::tree::{DIRECTORY, Entry, Id, Reason, encode_tree};

/// A trie of the requested paths.
#[derive(Default)]
struct Selection {
    is_recursive: bool,
    children: BTreeMap<OsString, Selection>,
}

struct Creator<'a> {
    writer: Writer<'a>,
    options: &'a Options,
    withheld: WithheldPaths<'a>,
    sender: &'a Sender,
}

impl Creator<'_> {
    fn store_entry(&mut self, path: &Path, mut selection: Selection) -> Result<Entry> {
        check_cancelled(self.sender)?;
        let stat = match FileStat::read_path(path) {
            Ok(stat) => stat,
            Err(error) => return Ok(Entry::from_error(error, 0)),
        };
        let entry = Entry { mode: stat.mode, id: Id::default() };
        if self.withheld.contains(path.as_os_str().as_bytes()) {
            return Ok(Entry::omitted(Reason::Withheld, stat.get_omitted_stamp()));
        } else if path.file_name().is_some_and(|name| contains_name(&self.options.skip, name.as_bytes())) {
            return Ok(Entry::omitted(Reason::Skipped, stat.get_omitted_stamp()));
        } else if let Some(reason) = self.options.check_file(stat.kind(), stat.size) {
            return Ok(Entry::omitted(reason, stat.stamp));
        } else if stat.kind() != DIRECTORY {
            let result = self.writer.add_file(path, entry, self.options.budget.max_file_bytes, Compression::fast())?;
            return Ok(result.unwrap_or_else(|error| Entry::from_error(error, stat.stamp)));
        }
        if selection.is_recursive {
            match fs::read_dir(path).and_then(|items| items.collect::<std::io::Result<Vec<_>>>()) {
                Ok(items) => items.iter().for_each(|item| {
                    selection.children.entry(item.file_name()).or_default().is_recursive = true;
                }),
                Err(error) => return Ok(Entry::from_error(error, 0)),
            }
        }
        let mut entries = Vec::new();
        for (name, child) in &mut selection.children {
            entries.push((name.as_bytes(), self.store_entry(&path.join(name), std::mem::take(child))?));
        }
        Ok(Entry { id: self.writer.add_object(ObjectType::Tree, encode_tree(entries))?, ..entry })
    }
}

pub fn create_path_snapshot(
    store: &Store,
    paths: &[PathBuf],
    options: &Options,
    sender: &Sender,
) -> Result<(Id, Additions)> {
    let mut root = Selection::default();
    for path in paths {
        if !path.is_absolute() || path.components().any(|component| component == Component::ParentDir) {
            let message = format!("the path {} must be absolute and must not contain \"..\"", path.display());
            return Err(Error::new("invalid_argument", message));
        }
        let selection =
            path.iter().skip(1).fold(&mut root, |parent, name| parent.children.entry(name.into()).or_default());
        selection.is_recursive = options.recursive;
    }
    let mut creator = Creator { writer: Writer::new(store), options, withheld: WithheldPaths::new(options)?, sender };
    let id = creator.store_entry(Path::new("/"), root)?.id;
    Ok((id, creator.writer.finish()?))
}
