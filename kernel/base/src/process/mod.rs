//! `panto.kernel.process`: spawns and reaps child processes.
//!
//! `uv.spawn` forks, which takes longer the larger the heap is, and it has no pre-exec hook.

pub mod child;

use std::collections::HashMap;
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use mlua::{Either, Lua, Table, UserData, UserDataRef};
use rustix::process::{Pid, WaitOptions, waitpid};

use child::{Command, PreExecHook};

/// The Lua value of the `pre_exec` option.
pub struct HookHandle(pub Box<dyn PreExecHook>);

impl UserData for HookHandle {}

/// The value `false` removes a variable.
type EnvironmentOverrides = HashMap<OsString, Either<OsString, bool>>;

fn build_environment(overrides: EnvironmentOverrides) -> mlua::Result<Vec<CString>> {
    let format_entry =
        |name: &OsString, value: &OsString| CString::new([name.as_bytes(), value.as_bytes()].join(&b'='));
    let inherited = std::env::vars_os().filter(|(name, _)| !overrides.contains_key(name));
    let assigned = overrides.iter().filter_map(|(name, value)| Some(format_entry(name, value.as_ref().left()?)));
    let entries = inherited.map(|(name, value)| format_entry(&name, &value)).chain(assigned);
    entries.collect::<Result<_, _>>().map_err(mlua::Error::external)
}

fn spawn_process(_: &Lua, options: Table) -> mlua::Result<Result<i32, String>> {
    let hook = options.get::<Option<UserDataRef<HookHandle>>>("pre_exec")?;
    let command = Command {
        program: options.get("program")?,
        arguments: options.get::<Vec<CString>>("arguments")?,
        environment: options.get::<Option<EnvironmentOverrides>>("environment")?.map(build_environment).transpose()?,
        working_directory: options.get("cwd")?,
        stdio: options.get("stdio")?,
        new_session: options.get("new_session")?,
        pre_exec: hook.as_ref().map(|hook| &*hook.0 as &dyn PreExecHook),
    };
    Ok(command.spawn().map(Pid::as_raw_pid).map_err(|error| error.to_string()))
}

/// Returns the exit code and the terminating signal of child `pid`. Both are `None` while it runs.
fn reap_child(pid: i32) -> io::Result<(Option<i32>, Option<i32>)> {
    let pid = Pid::from_raw(pid.max(0)).ok_or(io::ErrorKind::InvalidInput)?;
    let Some((_, status)) = waitpid(Some(pid), WaitOptions::NOHANG)? else { return Ok((None, None)) };
    Ok(match status.terminating_signal() {
        Some(signal) => (Some(128 + signal), Some(signal)),
        None => (status.exit_status(), None),
    })
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("spawn", lua.create_function(spawn_process)?)?;
    module.set("reap", lua.create_function(|_, pid| Ok(reap_child(pid)?))?)?;
    Ok(module)
}
