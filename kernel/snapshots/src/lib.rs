//! `panto.kernel.snapshots`: exact copies of a directory tree, in a store that processes share.

mod cache;
mod create;
mod create_paths;
mod diff_apply;
mod error;
mod files;
mod gitignore;
mod linked;
mod objects;
mod options;
mod pack;
mod prune;
mod repository;
mod repository_check;
mod repository_restore;
mod scan;
mod store;
mod text;
mod threads;
mod tree;
mod values;
mod walk;
mod work_tree;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use git2::ObjectType;
use mlua::{BString, IntoLuaMulti, Lua, Table};
use panto_base::jobs::{Job, Sender};

use diff_apply::Change;
use error::{Error, Result};
use objects::{Additions, Reader, Writer};
use options::Options;
use store::Store;
use tree::{Id, format_id, parse_id};
use values::Written;

pub const MODULES: &[panto_base::Module] = &[("snapshots", open)];

/// Starts a job whose one message is the result of `work`, or `nil, err, code`.
fn spawn_job<T: IntoLuaMulti + Send + 'static>(
    lua: &Lua,
    work: impl FnOnce(&Sender) -> Result<T> + Send + 'static,
) -> mlua::Result<Job> {
    Job::spawn_blocking(lua, |sender| {
        panto_packages::initialize_libgit2();
        match work(&sender) {
            Ok(value) => sender.blocking_send(value),
            Err(error) => sender.blocking_send((None::<bool>, error.message, error.code)),
        };
    })
}

fn spawn_store_job<T: IntoLuaMulti + Send + 'static>(
    lua: &Lua,
    store_path: PathBuf,
    work: impl FnOnce(Store, &Sender) -> Result<T> + Send + 'static,
) -> mlua::Result<Job> {
    spawn_job(lua, move |sender| {
        let add_path = |error: Error| Error::new(error.code, format!("{}: {}", store_path.display(), error.message));
        work(Store::open(&store_path).map_err(add_path)?, sender)
    })
}

fn name_snapshot(store: &Store, options: &Options, (id, mut additions): (Id, Additions)) -> Result<Written> {
    if let Some(name) = &options.name {
        additions.files.push(store.write_name(name, &id)?);
    }
    Ok(Written { id, additions })
}

fn take(lua: &Lua, (store, root, options): (PathBuf, PathBuf, Table)) -> mlua::Result<Job> {
    let options = Options::from_table(&options)?;
    spawn_store_job(lua, store, move |store, sender| {
        name_snapshot(&store, &options, create::create_snapshot(&store, &root, &options, sender)?)
    })
}

fn take_paths(lua: &Lua, (store, paths, options): (PathBuf, Vec<PathBuf>, Table)) -> mlua::Result<Job> {
    let options = Options::from_table(&options)?;
    spawn_store_job(lua, store, move |store, sender| {
        name_snapshot(&store, &options, create_paths::create_path_snapshot(&store, &paths, &options, sender)?)
    })
}

fn write_name(lua: &Lua, (store, name, id): (PathBuf, String, BString)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| {
        let id = parse_id(&id)?;
        Reader::new(&store).read_object(&id)?;
        store.write_name(&name, &id).map(PathBuf::into_os_string)
    })
}

fn read_names(lua: &Lua, store: PathBuf) -> mlua::Result<Job> {
    spawn_store_job(lua, store, |store, _| {
        Ok(store.read_names()?.into_iter().map(|(name, id)| (name, format_id(&id))).collect::<HashMap<_, _>>())
    })
}

fn compare(lua: &Lua, (store, old, new): (PathBuf, BString, BString)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| {
        let ids = [Some(parse_id(&old)?), Some(parse_id(&new)?)];
        let mut changes = Vec::new();
        diff_apply::compare_trees(&Reader::new(&store), ids, Path::new(""), &mut changes)?;
        Ok(changes)
    })
}

fn apply(lua: &Lua, (store, root, changes): (PathBuf, PathBuf, Vec<Change>)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| {
        let (mut messages, mut codes) = (HashMap::new(), HashMap::new());
        for (index, error) in (1_usize..).zip(diff_apply::apply_changes(&Reader::new(&store), &root, &changes)?) {
            if let Some(error) = error {
                messages.insert(index, error.message);
                codes.insert(index, error.code);
            }
        }
        Ok((messages, codes))
    })
}

fn read_blob(lua: &Lua, (store, id): (PathBuf, BString)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| Ok(BString::from(Reader::new(&store).read_object(&parse_id(&id)?)?.1)))
}

fn merge(lua: &Lua, (store, base, ours, theirs): (PathBuf, BString, BString, BString)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| {
        let mut writer = Writer::new(&store);
        let [base, ours, theirs] = [base, ours, theirs].map(|id| writer.reader.read_object(&parse_id(&id)?));
        let id = writer.add_object(ObjectType::Blob, text::merge_texts(&base?.1, &ours?.1, &theirs?.1)?)?;
        Ok(Written { id, additions: writer.finish()? })
    })
}

fn list_repositories(lua: &Lua, (store, id): (PathBuf, BString)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| repository::list_backups(&Reader::new(&store), parse_id(&id)?))
}

fn check_repository(lua: &Lua, (store, root, id, path): (PathBuf, PathBuf, BString, PathBuf)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| {
        let reader = Reader::new(&store);
        let backup = repository::find_backup(&reader, parse_id(&id)?, &path)?;
        let files = repository_check::list_saved_files(&reader, &backup)?;
        Ok(repository_check::check_repository(&root.join(path), &backup, &files).get_name())
    })
}

fn restore_repository(lua: &Lua, (store, root, id, path): (PathBuf, PathBuf, BString, PathBuf)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, _| {
        let reader = Reader::new(&store);
        let backup = repository::find_backup(&reader, parse_id(&id)?, &path)?;
        Ok(repository_restore::restore_repository(&reader, &root, &backup)?.get_name())
    })
}

fn read_head(lua: &Lua, directory: PathBuf) -> mlua::Result<Job> {
    spawn_job(lua, move |_| {
        let summary = work_tree::WorkTree::open(&directory, 0).summary;
        let error = || Error::new("not_found", format!("{} has no valid git repository", directory.display()));
        summary.is_valid.then_some(summary).ok_or_else(error)
    })
}

fn prune(lua: &Lua, (store, dropped_names): (PathBuf, Vec<String>)) -> mlua::Result<Job> {
    spawn_store_job(lua, store, move |store, sender| prune::prune_store(store, &dropped_names, sender))
}

fn diff_texts(lua: &Lua, (old, new): (BString, BString)) -> mlua::Result<Job> {
    spawn_job(lua, move |_| text::diff_texts(&old, &new).map(BString::from))
}

fn open(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("take", lua.create_function(take)?)?;
    module.set("take_paths", lua.create_function(take_paths)?)?;
    module.set("write_name", lua.create_function(write_name)?)?;
    module.set("read_names", lua.create_function(read_names)?)?;
    module.set("compare", lua.create_function(compare)?)?;
    module.set("apply", lua.create_function(apply)?)?;
    module.set("read_blob", lua.create_function(read_blob)?)?;
    module.set("merge", lua.create_function(merge)?)?;
    module.set("list_repositories", lua.create_function(list_repositories)?)?;
    module.set("check_repository", lua.create_function(check_repository)?)?;
    module.set("restore_repository", lua.create_function(restore_repository)?)?;
    module.set("read_head", lua.create_function(read_head)?)?;
    module.set("prune", lua.create_function(prune)?)?;
    module.set("diff_texts", lua.create_function(diff_texts)?)?;
    Ok(module)
}
