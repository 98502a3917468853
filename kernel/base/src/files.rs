//! `panto.kernel.files`: reads a file or lists a directory in one call. With luv, the intermediate tables cost more
//! than the system calls. An error is returned as `nil, errno`.

use std::ffi::{OsStr, c_int};
use std::fs::{self, File, FileType};
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};

use mlua::{BString, IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value};

fn to_nil_and_errno(error: io::Error) -> (Value, c_int) {
    let default_errno = if error.kind() == io::ErrorKind::OutOfMemory { libc::ENOMEM } else { libc::EINVAL };
    (Value::Nil, error.raw_os_error().unwrap_or(default_errno))
}

/// Returns the name that luv uses for the file type.
fn get_type_name(kind: FileType) -> &'static str {
    match kind {
        _ if kind.is_file() => "file",
        _ if kind.is_dir() => "directory",
        _ if kind.is_symlink() => "link",
        _ if kind.is_fifo() => "fifo",
        _ if kind.is_socket() => "socket",
        _ if kind.is_char_device() => "char",
        _ => "block",
    }
}

/// Returns the content, or the type name if `file` is not a regular file.
fn read_remaining(file: &File, max_bytes: u64) -> io::Result<Result<Vec<u8>, &'static str>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(Err(get_type_name(metadata.file_type())));
    }
    let mut content = Vec::new();
    if metadata.len() <= max_bytes {
        content.try_reserve_exact(metadata.len() as usize)?;
        // Files under /proc have content but no size.
        if file.take(max_bytes.saturating_add(1)).read_to_end(&mut content)? as u64 <= max_bytes {
            return Ok(Ok(content));
        }
    }
    Err(io::Error::from_raw_os_error(libc::EFBIG))
}

fn read_file(lua: &Lua, (source, max_bytes): (Value, u64)) -> mlua::Result<MultiValue> {
    let content = match source {
        Value::String(path) => File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(OsStr::from_bytes(&path.as_bytes()))
            .and_then(|file| read_remaining(&file, max_bytes)),
        // SAFETY: the caller retains ownership of the descriptor.
        fd => read_remaining(&ManuallyDrop::new(unsafe { File::from_raw_fd(lua.unpack(fd)?) }), max_bytes),
    };
    match content {
        Ok(content) => content.map(BString::from).into_lua_multi(lua),
        Err(error) => to_nil_and_errno(error).into_lua_multi(lua),
    }
}

fn read_entries(path: &OsStr) -> io::Result<Vec<(BString, Option<&'static str>)>> {
    let describe =
        |entry: fs::DirEntry| (entry.file_name().into_vec().into(), entry.file_type().ok().map(get_type_name));
    let mut entries = fs::read_dir(path)?.map(|entry| entry.map(describe)).collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable();
    Ok(entries)
}

fn list_directory(lua: &Lua, path: LuaString) -> mlua::Result<MultiValue> {
    match read_entries(OsStr::from_bytes(&path.as_bytes())) {
        Ok(entries) => {
            let names = lua.create_sequence_from(entries.iter().map(|(name, _)| name.clone()))?;
            (names, lua.create_table_from(entries)?).into_lua_multi(lua)
        }
        Err(error) => to_nil_and_errno(error).into_lua_multi(lua),
    }
}

fn get_kind(_: &Lua, (path, follow_symlinks): (LuaString, bool)) -> mlua::Result<Option<&'static str>> {
    let bytes = path.as_bytes();
    let path = OsStr::from_bytes(&bytes);
    Ok(if follow_symlinks { fs::metadata(path) } else { fs::symlink_metadata(path) }
        .ok()
        .map(|metadata| get_type_name(metadata.file_type())))
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("read", lua.create_function(read_file)?)?;
    module.set("list", lua.create_function(list_directory)?)?;
    module.set("get_kind", lua.create_function(get_kind)?)?;
    Ok(module)
}
