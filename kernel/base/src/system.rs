//! `panto.kernel.system`: the few calls that luv lacks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use mlua::{Lua, LuaString, Table};

use crate::jobs::{self, Job};

/// Returns whether the lock was acquired. It is held until `fd` is closed or the process exits.
fn try_lock(fd: i32) -> Result<bool, String> {
    // SAFETY: flock takes no pointers and reports a bad descriptor.
    if unsafe { libc::flock(fd, libc::LOCK_EX | libc::LOCK_NB) } == 0 {
        return Ok(true);
    }
    match io::Error::last_os_error() {
        error if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        error => Err(error.to_string()),
    }
}

fn ignores_signal(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes descriptor 1 a copy of descriptor 2, and returns a close-on-exec descriptor for the original stdout.
fn redirect_stdout() -> Result<i32, String> {
    // SAFETY: neither call takes a pointer, and both report a bad descriptor.
    let original = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_DUPFD_CLOEXEC, 3) };
    if original < 0 || unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
        return Err(io::Error::last_os_error().to_string());
    }
    Ok(original)
}

/// luv's `fs_lstat` creates five tables, which is most of its cost.
fn get_fingerprint(_: &Lua, (path, include_contents): (LuaString, bool)) -> mlua::Result<Option<String>> {
    Ok(fs::symlink_metadata(OsStr::from_bytes(&path.as_bytes())).ok().map(|file| {
        let created = || file.created().ok()?.duration_since(UNIX_EPOCH).ok();
        let changed = || Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        let time = if include_contents { changed() } else { created().unwrap_or_default() };
        format!("{:x} {:x} {:x}", file.dev(), file.ino(), time.as_nanos())
    }))
}

/// luv's `fs_fdatasync` would start a pool of four threads, and join it at exit.
fn sync_paths(lua: &Lua, paths: Vec<PathBuf>) -> mlua::Result<Job> {
    let (job, sender) = Job::new(lua)?;
    jobs::detach_blocking(move || {
        let result = paths.iter().try_for_each(|path| fs::File::open(path)?.sync_data());
        sender.blocking_send(result.map(|()| true).map_err(|error| error.kind().to_string()));
    });
    Ok(job)
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("try_lock", lua.create_function(|_, fd| Ok(try_lock(fd)))?)?;
    module.set("ignores_signal", lua.create_function(|_, signal| Ok(ignores_signal(signal)))?)?;
    module.set("redirect_stdout", lua.create_function(|_, ()| Ok(redirect_stdout()))?)?;
    module.set("get_fingerprint", lua.create_function(get_fingerprint)?)?;
    module.set("sync_paths", lua.create_function(sync_paths)?)?;
    Ok(module)
}
