//! `panto.kernel.walk`: lists a tree of files, honoring ignore files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use mlua::{BString, Lua, Table};
use panto_base::jobs::{Job, Sender};

const BATCH_SIZE: usize = 1024;

/// `options` is a `panto.kernel.WalkOptions`.
pub fn create_walker(root: &Path, options: &Table) -> mlua::Result<WalkBuilder> {
    let skipped_names = options.get::<Option<Vec<String>>>("skip")?.unwrap_or_default();
    let mut builder = WalkBuilder::new(root);
    builder.standard_filters(!options.get::<bool>("ignored")?);
    builder.hidden(!options.get::<bool>("hidden")?).max_depth(options.get("depth")?).require_git(false);
    builder.filter_entry(move |entry| !skipped_names.iter().any(|name| entry.file_name() == name.as_str()));
    Ok(builder)
}

/// Returns the path of `entry` relative to `root`. A directory's path ends in `/`.
pub fn get_relative_path(root: &Path, entry: &DirEntry) -> BString {
    let mut path = BString::from(entry.path().strip_prefix(root).unwrap_or(entry.path()).as_os_str().as_bytes());
    path.extend(entry.file_type().is_some_and(|kind| kind.is_dir()).then_some(b'/'));
    path
}

fn send_paths(root: &Path, builder: &WalkBuilder, sender: &Sender) {
    let mut batch = Vec::new();
    for entry in builder.build().take_while(|_| !sender.is_closed()).flatten().filter(|entry| entry.depth() > 0) {
        batch.push(get_relative_path(root, &entry));
        if batch.len() == BATCH_SIZE {
            sender.blocking_send(std::mem::take(&mut batch));
        }
    }
    sender.blocking_send(batch);
}

fn list_paths(lua: &Lua, (root, options): (PathBuf, Table)) -> mlua::Result<Job> {
    let builder = create_walker(&root, &options)?;
    Job::spawn_blocking(lua, move |sender| send_paths(&root, &builder, &sender))
}

/// Whether ignore files exclude the file at `relative_path` below `root`. The file need not exist.
fn is_ignored(_: &Lua, (root, relative_path): (PathBuf, PathBuf)) -> mlua::Result<bool> {
    let mut matchers = WalkBuilder::new(root).hidden(false).require_git(false).build_matchers();
    Ok(matchers.iter_mut().any(|matcher| matcher.matched(&relative_path, false).is_ignore()))
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("list_paths", lua.create_function(list_paths)?)?;
    module.set("is_ignored", lua.create_function(is_ignored)?)?;
    Ok(module)
}
