//! The garbage collector. `store.rs` describes how it runs beside other jobs.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use panto_base::jobs::Sender;
use tempfile::TempDir;

use crate::cache::{Cache, read_cache_file};
use crate::error::{Result, check_cancelled};
use crate::linked::get_link_name;
use crate::objects::{Reader, Writer};
use crate::pack;
use crate::store::{CACHE, LEASES, LINKED, OBJECTS, Store, TEMPORARY, TRASH};
use crate::tree::{DIRECTORY, Id, OBJECT_FILE, OMITTED, REPOSITORY, parse_id};

/// What the named snapshots need.
#[derive(Default)]
struct Reachable {
    ids: HashSet<Id>,
    /// The paths of object files.
    links: HashSet<PathBuf>,
}

fn find_reachable(store: &Store, sender: &Sender) -> Result<Reachable> {
    let reader = Reader::new(store);
    let mut reachable = Reachable::default();
    let mut visited_trees = HashSet::default();
    let mut pending: Vec<_> = store.read_names()?.into_values().map(|id| (Vec::new(), id)).collect();
    while let Some((directory_path, tree_id)) = pending.pop() {
        check_cancelled(sender)?;
        if !visited_trees.insert(tree_id) {
            continue;
        }
        reachable.ids.insert(tree_id);
        // A damaged tree retains nothing, and must not prevent the collection of the rest.
        for (name, entry) in reader.read_tree(&tree_id).unwrap_or_default() {
            match entry.kind() {
                DIRECTORY | REPOSITORY => pending.push(([&directory_path[..], &name, b"/"].concat(), entry.id)),
                OBJECT_FILE => {
                    let link_name = get_link_name(&directory_path, &name);
                    reachable.links.extend(link_name.map(|link_name| store.path.join(LINKED).join(link_name)));
                }
                OMITTED => {}
                _ => _ = reachable.ids.insert(entry.id),
            }
        }
    }
    Ok(reachable)
}

fn list_children(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|item| item.path()).collect()
}

/// A file that a repository still has takes no additional space.
fn get_disk_usage(path: &Path) -> u64 {
    path.metadata().ok().filter(|metadata| metadata.nlink() == 1).map_or(0, |metadata| metadata.blocks() * 512)
}

fn read_pack_ids(index_path: &Path) -> Result<Vec<Id>> {
    Ok(pack::list_ids(&fs::read(index_path)?).unwrap_or_default().to_vec())
}

fn is_pack_index(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "idx")
}

struct Collector<'a> {
    store: &'a Store,
    /// `None` if another job was using the store. The collector then only measures.
    trash: Option<TempDir>,
    reachable: Reachable,
    retained_bytes: u64,
}

impl Collector<'_> {
    fn is_active(&self) -> bool {
        self.trash.as_ref().is_some_and(|trash| trash.path().exists())
    }

    /// Does nothing once another job has started.
    fn discard(&self, path: &Path) -> Result<()> {
        let Some(trash) = &self.trash else { return Ok(()) };
        let discarded_path = trash.path().join("discarded");
        match fs::rename(path, &discarded_path) {
            Ok(()) => _ = fs::remove_file(&discarded_path).or_else(|_| fs::remove_dir_all(&discarded_path)),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(error.into()),
            Err(_) => {}
        }
        Ok(())
    }

    /// Copies `ids` into new files, syncs them and returns their paths, or `None` if an object cannot be read.
    fn copy_objects(&self, ids: &[Id]) -> Result<Option<Vec<PathBuf>>> {
        let mut writer = Writer::new(self.store);
        for id in ids {
            let Ok((kind, data)) = writer.reader.read_object(id) else { return Ok(None) };
            writer.buffer_object(*id, kind, data)?;
        }
        let paths = writer.finish()?.files;
        for path in &paths {
            File::open(path)?.sync_all()?;
            File::open(path.with_file_name(""))?.sync_all()?;
        }
        Ok(Some(paths))
    }

    /// Replaces a pack with one that has only `needed_ids`, unless those are all of its `object_count` objects.
    fn collect_pack(&mut self, index_path: &Path, object_count: usize, needed_ids: &[Id]) -> Result<()> {
        let pack_path = index_path.with_extension("pack");
        let pack_bytes = get_disk_usage(index_path) + get_disk_usage(&pack_path);
        let is_shared = pack_path.metadata().is_ok_and(|metadata| metadata.nlink() > 1);
        if !needed_ids.is_empty() && (needed_ids.len() == object_count || is_shared) {
            self.retained_bytes += pack_bytes;
        } else if !self.is_active() {
            self.retained_bytes += pack_bytes * needed_ids.len() as u64 / object_count.max(1) as u64;
        } else if let Some(paths) = self.copy_objects(needed_ids)? {
            let new_packs = paths.iter().filter(|path| path.extension().is_some());
            self.retained_bytes += new_packs.map(|path| get_disk_usage(path)).sum::<u64>();
            self.discard(index_path)?;
            self.discard(&pack_path)?;
        } else {
            self.retained_bytes += pack_bytes;
        }
        Ok(())
    }

    fn collect_packs(&mut self, sender: &Sender) -> Result<()> {
        let own_files = list_children(&self.store.path.join(OBJECTS).join("pack"));
        let (retained_links, other_links): (Vec<_>, Vec<_>) = list_children(&self.store.path.join(LINKED).join("pack"))
            .into_iter()
            .partition(|path| self.reachable.links.contains(path));
        self.retained_bytes += retained_links.iter().map(|path| get_disk_usage(path)).sum::<u64>();
        // After `git gc`, the new pack makes the old one redundant. Objects that it lacks are copied.
        let mut ids_only_in_other_links = self.reachable.ids.clone();
        if !other_links.is_empty() {
            let is_complete = |path: &&PathBuf| self.reachable.links.contains(&path.with_extension("pack"));
            for index_path in retained_links.iter().filter(|path| is_pack_index(path)).filter(is_complete) {
                read_pack_ids(index_path)?.iter().for_each(|id| _ = ids_only_in_other_links.remove(id));
            }
        }
        for path in own_files.iter().chain(&other_links) {
            check_cancelled(sender)?;
            if is_pack_index(path) {
                let mut ids = read_pack_ids(path)?;
                let object_count = ids.len();
                let needed = if other_links.contains(path) { &ids_only_in_other_links } else { &self.reachable.ids };
                ids.retain(|id| needed.contains(id));
                self.collect_pack(path, object_count, &ids)?;
            } else if !path.with_extension("idx").exists() {
                self.discard(path)?;
            }
        }
        Ok(())
    }

    fn collect_loose_files(&mut self, object_directory: &str, sender: &Sender) -> Result<()> {
        for directory in list_children(&self.store.path.join(object_directory)) {
            check_cancelled(sender)?;
            let directory_name = directory.file_name().unwrap_or_default().as_encoded_bytes();
            if !directory.is_dir() {
                self.discard(&directory)?;
            } else if directory_name != b"pack" && directory_name != b"info" {
                for path in list_children(&directory) {
                    let id =
                        parse_id(&[directory_name, path.file_name().unwrap_or_default().as_encoded_bytes()].concat());
                    if self.reachable.links.contains(&path) || id.is_ok_and(|id| self.reachable.ids.contains(&id)) {
                        self.retained_bytes += get_disk_usage(&path);
                    } else {
                        self.discard(&path)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn collect_garbage(&mut self, sender: &Sender) -> Result<()> {
        let store = self.store;
        // First, so that the cache never has the id of an object that is gone.
        if !Cache::decode(&read_cache_file(store)).snapshot_id.is_some_and(|id| self.reachable.ids.contains(&id)) {
            self.discard(&store.path.join(CACHE))?;
        }
        if self.reachable.ids.is_empty() {
            let children = list_children(&store.path);
            let mut data_paths = children.iter().filter(|path| !path.ends_with(LEASES) && !path.ends_with(TRASH));
            return data_paths.try_for_each(|path| self.discard(path));
        }
        list_children(&store.path.join(TEMPORARY)).iter().try_for_each(|path| self.discard(path))?;
        self.collect_packs(sender)?;
        self.collect_loose_files(OBJECTS, sender)?;
        self.collect_loose_files(LINKED, sender)
    }
}

/// Removes `dropped_names` and what no other name needs, and returns the disk usage of the rest.
pub fn prune_store(store: Store, dropped_names: &[String], sender: &Sender) -> Result<u64> {
    dropped_names.iter().try_for_each(|name| store.remove_name(name))?;
    // The trash exists before the leases are checked, so that a job that starts after the check removes it.
    let trash_parent = store.path.join(TRASH);
    let mut trash = fs::create_dir_all(&trash_parent).and_then(|()| TempDir::new_in(&trash_parent)).ok();
    if store.has_other_leases()? {
        trash = None;
    }
    let reachable = find_reachable(&store, sender)?;
    let mut collector = Collector { store: &store, trash, reachable, retained_bytes: 0 };
    collector.collect_garbage(sender)?;
    let retained_bytes = collector.retained_bytes;
    drop(collector);

    // Each of these succeeds only for an empty directory.
    let store_path = store.path.clone();
    drop(store);
    for directory in [trash_parent, store_path.join(LEASES), store_path] {
        _ = fs::remove_dir(directory);
    }
    Ok(retained_bytes)
}
