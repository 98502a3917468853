//! Creates the snapshot of a directory tree.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use git2::ObjectType;
use panto_base::jobs::Sender;

use crate::cache::{Cache, CachedFile, Encoder, read_cache_file, write_cache_file};
use crate::error::{Result, check_cancelled};
use crate::files::{as_path, has_reliable_directory_times};
use crate::gitignore::Rules;
use crate::linked::{Method, get_link_name, link_external_packs, retain_file};
use crate::objects::{Additions, Reader, Writer, hash_object};
use crate::options::{Options, WithheldPaths};
use crate::repository::write_backup;
use crate::scan::{Directory, MAX_REPOSITORY_FILE_BYTES, Node, Scanner, Scope};
use crate::store::Store;
use crate::threads::run_workers;
use crate::tree::{DIRECTORY, Entry, Id, OBJECT_FILE, encode_tree};
use crate::walk::walk_tree;

/// Fewer files are read sooner than threads start and the index loads.
const MIN_BULK_FILE_COUNT: usize = 64;
/// The object files of a repository within both limits are copied instead of linked.
const MAX_COPIED_FILE_COUNT: usize = 64;
const MAX_COPIED_BYTES: u64 = 4 << 20;

struct PendingFile<'a, 'b> {
    directory_path: &'b [u8],
    rules: &'b Rules,
    node: &'b mut Node<'a>,
}

struct Creator<'a> {
    store: &'a Store,
    root: &'a Path,
    options: &'a Options,
    sender: &'a Sender,
    additions: Additions,
}

impl Creator<'_> {
    /// Calls `store_file` for each of `files`, with one `Writer` for each thread.
    fn process_files(
        &self,
        files: Vec<PendingFile>,
        store_file: impl Fn(&mut Writer, PendingFile) -> Result<()> + Sync,
    ) -> Result<Additions> {
        let in_parallel = files.len() >= MIN_BULK_FILE_COUNT;
        let queue = Mutex::new(files);
        let pop_file = || queue.lock().unwrap().pop();
        let run_worker = || {
            let mut writer = Writer::new(self.store);
            while let Some(file) = pop_file() {
                check_cancelled(self.sender)?;
                store_file(&mut writer, file)?;
            }
            writer.finish()
        };
        let mut additions = Additions::default();
        for result in run_workers(in_parallel, run_worker) {
            additions.merge(result?);
        }
        Ok(additions)
    }

    fn choose_link_method(&self, directories: &[Directory]) -> Method {
        let in_repository = directories.iter().filter(|directory| directory.request.scope == Scope::Repository);
        let files =
            in_repository.flat_map(|directory| &directory.nodes).filter(|node| node.entry.kind() == OBJECT_FILE);
        let (count, bytes) = files.fold((0, 0), |(count, bytes), node| (count + 1, bytes + node.size));
        if count <= MAX_COPIED_FILE_COUNT && bytes <= MAX_COPIED_BYTES {
            Method::Copy
        } else if bytes <= self.options.budget.max_bytes {
            Method::LinkOrCopy
        } else {
            Method::LinkOnly
        }
    }

    fn retain_object_file(&self, writer: &mut Writer, file: PendingFile, method: Method) -> Result<()> {
        let PendingFile { directory_path, node, .. } = file;
        let link_name = get_link_name(directory_path, &node.name).expect("an object file has a link name");
        let source = self.root.join(as_path(directory_path)).join(as_path(&node.name));
        if let Err(error) = retain_file(self.store, &source, node.size, &link_name, method, &mut writer.additions)? {
            node.entry = Entry::from_error(error, 0);
        }
        Ok(())
    }

    fn store_blob(&self, writer: &mut Writer, file: PendingFile, use_index: bool) -> Result<()> {
        let PendingFile { directory_path, rules, node } = file;
        let path = [directory_path, &node.name].concat();
        // A line-ending conversion changes the size, whichever setting caused it.
        if use_index
            && node.scope != Scope::Repository
            && let Some(id) = rules.work_tree.find_clean_blob(&path, node.stamp)
            && !rules.may_convert(&path)
            && writer.reader.has_object(&id, node.size)
        {
            node.entry.id = id;
            return Ok(());
        }
        // The index is most of a repository's bytes. It compresses slowly and poorly.
        let (max_bytes, compression) = match node.scope {
            Scope::Repository => (MAX_REPOSITORY_FILE_BYTES, Compression::none()),
            _ => (self.options.budget.max_file_bytes, Compression::fast()),
        };
        let result = writer.add_file(&self.root.join(as_path(&path)), node.entry, max_bytes, compression)?;
        node.entry = result.unwrap_or_else(|error| Entry::from_error(error, node.stamp));
        Ok(())
    }

    fn store_pending_files(&mut self, directories: &mut [Directory]) -> Result<()> {
        let method = self.choose_link_method(directories);
        let common_directory = directories[0].rules.work_tree.common_directory.clone();
        let (mut object_files, mut blobs) = (Vec::new(), Vec::new());
        for Directory { request, rules, nodes, .. } in directories {
            for node in nodes.iter_mut().filter(|node| node.is_pending) {
                let files = if node.entry.kind() == OBJECT_FILE { &mut object_files } else { &mut blobs };
                files.push(PendingFile { directory_path: &request.path, rules, node });
            }
        }
        let use_index = blobs.len() >= MIN_BULK_FILE_COUNT;
        if use_index && common_directory != self.root.join(".git") {
            link_external_packs(self.store, &common_directory, &mut self.additions)?;
        }
        let linked = self.process_files(object_files, |writer, file| self.retain_object_file(writer, file, method))?;
        let stored = self.process_files(blobs, |writer, file| self.store_blob(writer, file, use_index))?;
        self.additions.merge(linked);
        self.additions.merge(stored);
        Ok(())
    }

    /// Returns the snapshot's id, and adds each directory to `encoder`.
    fn store_trees(&mut self, mut directories: Vec<Directory>, cache: &Cache, encoder: &mut Encoder) -> Result<Id> {
        let mut writer = Writer::new(self.store);
        let mut tree_id = Id::default();
        while let Some(Directory { request, rules, stamps, nodes }) = directories.pop() {
            let mut entries = Vec::with_capacity(nodes.len());
            for node in &nodes {
                let entry = match node.is_repository {
                    true => write_backup(&mut writer, node.entry, &rules.work_tree.summary)?,
                    false => node.entry,
                };
                entries.push((&node.name[..], entry));
            }
            let encoded_tree = encode_tree(entries);
            tree_id = hash_object(ObjectType::Tree, &encoded_tree);
            if cache.directories.get(&request.path[..]).is_none_or(|cached| cached.tree_id != tree_id) {
                writer.add_object(ObjectType::Tree, encoded_tree)?;
            }
            let files = nodes.iter().map(|node| CachedFile {
                name: &node.name,
                entry: node.entry,
                stamp: if node.is_stable { node.stamp } else { 0 },
                matches_ignore_rule: node.matches_ignore_rule,
                is_tracked: node.is_tracked,
            });
            encoder.add_directory(&request.path, stamps, &tree_id, files);
            if let Some((directory_index, node_index)) = request.parent {
                directories[directory_index].nodes[node_index].entry.id = tree_id;
            }
        }
        self.additions.merge(writer.finish()?);
        Ok(tree_id)
    }
}

/// Returns the entries of snapshot `id` in the format of the cache. A tree that cannot be read is skipped.
fn encode_base(store: &Store, id: Id) -> Vec<u8> {
    let reader = Reader::new(store);
    let mut encoder = Encoder::with_capacity(0);
    let mut pending = vec![(Vec::new(), id)];
    while let Some((path, tree_id)) = pending.pop() {
        let tree = reader.read_tree(&tree_id).unwrap_or_default();
        let files = tree.iter().map(|(name, &entry)| CachedFile {
            name,
            entry,
            stamp: 0,
            matches_ignore_rule: false,
            is_tracked: false,
        });
        encoder.add_directory(&path, Default::default(), &tree_id, files);
        let children = tree.iter().filter(|(_, entry)| entry.kind() == DIRECTORY);
        pending.extend(children.map(|(name, entry)| ([&path, name, &b"/"[..]].concat(), entry.id)));
    }
    encoder.finish(&id)
}

pub fn create_snapshot(store: &Store, root: &Path, options: &Options, sender: &Sender) -> Result<(Id, Additions)> {
    let root_handle = match File::open(root.join(".")) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            let mut writer = Writer::new(store);
            return Ok((writer.add_object(ObjectType::Tree, Vec::new())?, writer.finish()?));
        }
        result => result?,
    };
    let cache_data = read_cache_file(store);
    let (cache, empty_cache) = (Cache::decode(&cache_data), Cache::default());
    let is_base_cached = options.base.is_some() && options.base == cache.snapshot_id;
    let base_data = options.base.filter(|_| !is_base_cached).map(|id| encode_base(store, id)).unwrap_or_default();
    let base = Cache::decode(&base_data);
    let withheld = WithheldPaths::new(options)?;
    let mut scanner = Scanner {
        reliable_device: Some(root_handle.metadata()?.dev()).filter(|_| has_reliable_directory_times(&root_handle)),
        root_handle: root_handle.into(),
        root,
        options,
        withheld: &withheld,
        cache: &cache,
        base: if is_base_cached { &cache } else { &base },
        start_time_ns: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i128),
        is_cache_invalid: false.into(),
    };
    let mut directories = walk_tree(&scanner, sender)?;
    if *scanner.is_cache_invalid.get_mut() {
        scanner.cache = &empty_cache;
        directories = walk_tree(&scanner, sender)?;
    }

    let mut creator = Creator { store, root, options, sender, additions: Additions::default() };
    creator.store_pending_files(&mut directories)?;
    let mut encoder = Encoder::with_capacity(cache_data.len());
    let id = creator.store_trees(directories, scanner.cache, &mut encoder)?;
    let new_cache_data = encoder.finish(&id);
    if new_cache_data != cache_data {
        write_cache_file(store, &new_cache_data)?;
    }
    Ok((id, creator.additions))
}
