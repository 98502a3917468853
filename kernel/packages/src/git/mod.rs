//! `panto.kernel.git`: repositories, through libgit2.

mod http;
mod repository;
mod ssh;

use std::sync::Once;

use git2::transport::{self, Transport};
use mlua::{IntoLua, Lua, Table};
use panto_base::jobs::{Job, Sender};

/// By default every pack that was read stays open, and one that cannot be opened is treated as missing.
const MAX_OPEN_PACKS: usize = 16;

fn configure_libgit2() {
    // SAFETY: `initialize_libgit2` runs this once, ahead of any other use of libgit2.
    unsafe { git2::opts::set_mwindow_file_limit(MAX_OPEN_PACKS) }.unwrap();
    // libgit2 is built without TLS and SSH libraries; these transports replace them.
    for scheme in ["http", "https"] {
        // SAFETY: as above.
        unsafe { transport::register(scheme, |remote| Transport::smart(remote, true, http::HttpTransport::default())) }
            .unwrap();
    }
    for scheme in ["ssh", "ssh+git", "git+ssh"] {
        // SAFETY: as above.
        unsafe { transport::register(scheme, |remote| Transport::smart(remote, false, ssh::SshTransport)) }.unwrap();
    }
}

/// Must precede every use of libgit2, in any crate.
pub fn initialize_libgit2() {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(configure_libgit2);
}

fn spawn_git_job<T: IntoLua + Send + 'static>(
    lua: &Lua,
    work: impl FnOnce(&Sender) -> Result<T, git2::Error> + Send + 'static,
) -> mlua::Result<Job> {
    crate::spawn_job(lua, |sender| {
        initialize_libgit2();
        work(sender).map_err(|error| error.message().to_owned())
    })
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    repository::register_functions(lua, &module)?;
    Ok(module)
}
