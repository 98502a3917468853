//! Cloning, fetching and checking out.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use git2::build::{CheckoutBuilder, CloneLocal, RepoBuilder};
use git2::{AutotagOption, Commit, Error, FetchOptions, ObjectType, Reference, RemoteCallbacks, Repository};
use mlua::{IntoLua, Lua, Table, Value};
use panto_base::jobs::{Job, Sender};

use super::spawn_git_job;

struct RepositoryState {
    head: Option<String>,
    branch: Option<String>,
    upstream: Option<String>,
    tags: HashMap<String, String>,
}

impl IntoLua for RepositoryState {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let state = [("head", self.head), ("branch", self.branch), ("upstream", self.upstream)];
        let state = lua.create_table_from(state)?;
        state.set("tags", self.tags)?;
        Ok(Value::Table(state))
    }
}

#[derive(Default)]
struct TreeSize {
    bytes: usize,
    entries: usize,
    depth: usize,
}

impl IntoLua for TreeSize {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let size = [("bytes", self.bytes), ("entries", self.entries), ("depth", self.depth)];
        lua.create_table_from(size).map(Value::Table)
    }
}

fn resolve_commit<'r>(repository: &'r Repository, revision: &str) -> Result<Commit<'r>, Error> {
    repository.revparse_single(revision)?.peel_to_commit()
}

/// Runs a transfer that is aborted when the job is canceled or more than `max_bytes` have been received.
fn run_transfer(
    sender: &Sender,
    max_bytes: usize,
    run: &dyn Fn(FetchOptions) -> Result<(), Error>,
) -> Result<(), Error> {
    let is_too_large = Cell::new(false);
    let mut callbacks = RemoteCallbacks::new();
    callbacks.transfer_progress(|progress| {
        is_too_large.set(progress.received_bytes() > max_bytes);
        !is_too_large.get() && !sender.is_closed()
    });
    let mut options = FetchOptions::new();
    options.remote_callbacks(callbacks).download_tags(AutotagOption::All);
    let result = run(options);
    if is_too_large.get() {
        return Err(Error::from_str(&format!("the download is larger than the limit of {} MiB", max_bytes >> 20)));
    }
    result
}

fn clone_repository(lua: &Lua, (url, directory, max_bytes): (String, PathBuf, usize)) -> mlua::Result<Job> {
    spawn_git_job(lua, move |sender| {
        run_transfer(sender, max_bytes, &|options| {
            let mut no_files = CheckoutBuilder::new();
            no_files.dry_run();
            // A plain copy of a local repository would not be counted.
            let mut builder = RepoBuilder::new();
            builder.clone_local(CloneLocal::None).with_checkout(no_files).fetch_options(options);
            builder.clone(&url, &directory).map(drop)
        })?;
        Ok(true)
    })
}

fn fetch_origin(lua: &Lua, (directory, max_bytes): (PathBuf, usize)) -> mlua::Result<Job> {
    spawn_git_job(lua, move |sender| {
        let repository = Repository::open(directory)?;
        let tags: Vec<_> = repository.references_glob("refs/tags/*")?.flatten().collect();
        run_transfer(sender, max_bytes, &|mut options| {
            repository.find_remote("origin")?.fetch::<&str>(&[], Some(&mut options), None)
        })?;
        // libgit2 follows a tag that was moved, where git keeps it as it was first seen.
        for (name, id) in tags.iter().filter_map(|tag| tag.name().ok().zip(tag.target())) {
            repository.reference(name, id, true, "panto: keep the tag")?;
        }
        Ok(true)
    })
}

fn read_state(lua: &Lua, directory: PathBuf) -> mlua::Result<Job> {
    spawn_git_job(lua, move |_| {
        let repository = Repository::open(directory)?;
        let id = |revision: &str| resolve_commit(&repository, revision).map(|commit| commit.id().to_string());
        let (head, names) = (repository.head().ok(), repository.tag_names(None)?);
        let tags =
            names.iter().flatten().filter_map(|name| Some((name.into(), id(&format!("refs/tags/{name}")).ok()?)));
        Ok(RepositoryState {
            head: id("HEAD").ok(),
            branch: head.filter(Reference::is_branch).and_then(|head| head.shorthand().ok().map(String::from)),
            upstream: id("@{upstream}").ok(),
            tags: tags.collect(),
        })
    })
}

fn contains_path(lua: &Lua, (directory, revision, path): (PathBuf, String, String)) -> mlua::Result<Job> {
    spawn_git_job(lua, move |_| {
        Ok(resolve_commit(&Repository::open(directory)?, &revision)?.tree()?.get_path(Path::new(&path)).is_ok())
    })
}

fn is_descendant(lua: &Lua, (directory, revision, ancestor): (PathBuf, String, String)) -> mlua::Result<Job> {
    spawn_git_job(lua, move |_| {
        let repository = Repository::open(directory)?;
        repository.graph_descendant_of(
            resolve_commit(&repository, &revision)?.id(),
            resolve_commit(&repository, &ancestor)?.id(),
        )
    })
}

fn measure_tree(lua: &Lua, (directory, revision, max_entries): (PathBuf, String, usize)) -> mlua::Result<Job> {
    spawn_git_job(lua, move |_| {
        let repository = Repository::open(directory)?;
        let (objects, mut size) = (repository.odb()?, TreeSize::default());
        // libgit2's own tree walk recurses without a depth limit.
        let mut trees = vec![(resolve_commit(&repository, &revision)?.tree_id(), 1)];
        while let Some((id, depth)) = trees.pop().filter(|_| size.entries <= max_entries) {
            for entry in &repository.find_tree(id)? {
                (size.entries, size.depth) = (size.entries + 1, size.depth.max(depth));
                match entry.kind() {
                    Some(ObjectType::Tree) => trees.push((entry.id(), depth + 1)),
                    Some(ObjectType::Blob) => size.bytes += objects.read_header(entry.id())?.0,
                    _ => {}
                }
            }
        }
        Ok(size)
    })
}

fn check_out_revision(lua: &Lua, (directory, revision, detach): (PathBuf, String, bool)) -> mlua::Result<Job> {
    spawn_git_job(lua, move |_| {
        let repository = Repository::open(directory)?;
        let target = resolve_commit(&repository, &revision)?;
        // By default this changes nothing if it would overwrite an edit.
        repository.checkout_tree(target.as_object(), None)?;
        if detach {
            repository.set_head_detached(target.id())?;
        } else {
            repository.head()?.set_target(target.id(), "panto: fast-forward")?;
        }
        Ok(true)
    })
}

pub fn register_functions(lua: &Lua, module: &Table) -> mlua::Result<()> {
    module.set("clone", lua.create_function(clone_repository)?)?;
    module.set("fetch", lua.create_function(fetch_origin)?)?;
    module.set("read_state", lua.create_function(read_state)?)?;
    module.set("contains_path", lua.create_function(contains_path)?)?;
    module.set("is_descendant", lua.create_function(is_descendant)?)?;
    module.set("measure_tree", lua.create_function(measure_tree)?)?;
    module.set("checkout", lua.create_function(check_out_revision)?)
}
