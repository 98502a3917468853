//! Primitives for fetching and comparing packages.

mod archive;
mod git;
mod semver;

pub use git::initialize_libgit2;
use mlua::{IntoLua, Lua};
use panto_base::jobs::{Job, Sender};

pub const MODULES: &[panto_base::Module] =
    &[("archive", archive::open_module), ("git", git::open_module), ("semver", semver::open_module)];

/// Spawns a job whose only message is `value`, or `nil, err`.
fn spawn_job<T: IntoLua + Send + 'static>(
    lua: &Lua,
    work: impl FnOnce(&Sender) -> Result<T, String> + Send + 'static,
) -> mlua::Result<Job> {
    Job::spawn_blocking(lua, |sender| {
        let result = work(&sender);
        sender.blocking_send(result);
    })
}
