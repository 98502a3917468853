//! `panto.kernel.interpreter`: what a Lua command line needs from C.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mlua::{Function, Lua, MultiValue, Table, Value, ffi};

#[rustfmt::skip]
const HANDLE_TYPES: [&CStr; 14] = [
    c"uv_async", c"uv_check", c"uv_fs_event", c"uv_fs_poll", c"uv_idle", c"uv_pipe", c"uv_poll",
    c"uv_prepare", c"uv_process", c"uv_signal", c"uv_tcp", c"uv_timer", c"uv_tty", c"uv_udp",
];

static WARNINGS_ON: AtomicBool = AtomicBool::new(false);
static INSIDE_WARNING: AtomicBool = AtomicBool::new(false);

/// Converts the `result` of `std.cli` to an exit status. If it is a function, it is called repeatedly with the results
/// of the previous call, and returns the next function to call. Those calls have no Lua frame below them, which is how
/// a script detects that it is the main program.
pub fn run_to_exit_status(result: Value) -> mlua::Result<u8> {
    let Value::Function(next_call) = result else {
        return Ok(result.as_integer().map_or(1, |status| status as u8));
    };
    let mut results = MultiValue::new();
    loop {
        let (function, arguments): (Function, MultiValue) = next_call.call(results)?;
        results = function.call(arguments)?;
    }
}

/// Not a Lua function, because warnings come from the collector and from a state that is closing.
unsafe extern "C-unwind" fn print_warning(_: *mut c_void, fragment: *const c_char, continues: c_int) {
    let (fragment, is_last) = (unsafe { CStr::from_ptr(fragment) }.to_bytes(), continues == 0);
    let is_first = !INSIDE_WARNING.swap(!is_last, Relaxed);
    match fragment {
        b"@on" | b"@off" if is_first && is_last => WARNINGS_ON.store(fragment == b"@on", Relaxed),
        [b'@', ..] if is_first && is_last => {}
        _ if WARNINGS_ON.load(Relaxed) => {
            let (prefix, suffix) = (if is_first { "Lua warning: " } else { "" }, if is_last { "\n" } else { "" });
            let _ = std::io::stderr().write_all(&[prefix.as_bytes(), fragment, suffix.as_bytes()].concat());
        }
        _ => {}
    }
}

extern "C" fn handle_broken_pipe(signal: c_int) {
    let mut outputs = [1, 2].map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: all three calls are allowed in a signal handler.
    unsafe {
        libc::poll(outputs.as_mut_ptr(), 2, 0);
        if outputs.iter().any(|output| output.revents & (libc::POLLERR | libc::POLLHUP) != 0) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// luv's handle finalizer frees a handle that is still closing, and the loop's finalizer, which runs later, then
/// crashes on it. This removes the handle finalizers; the loop's finalizer closes every handle.
///
/// # Safety
/// `state` is a valid Lua state with two free stack slots.
pub(crate) unsafe fn prepare_to_close(state: *mut ffi::lua_State) {
    for name in HANDLE_TYPES {
        unsafe {
            if ffi::lua_getfield(state, ffi::LUA_REGISTRYINDEX, name.as_ptr()) == ffi::LUA_TTABLE {
                ffi::lua_pushnil(state);
                ffi::lua_setfield(state, -2, c"__gc".as_ptr());
            }
            ffi::lua_pop(state, 1);
        }
    }
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set(
        "prepare_to_close",
        // SAFETY: mlua provides a valid state with free stack slots.
        lua.create_function(|lua, ()| unsafe { lua.exec_raw::<()>((), |state| prepare_to_close(state)) })?,
    )?;
    module.set(
        "print_warnings",
        // SAFETY: the function has the signature that Lua requires and uses no state.
        lua.create_function(|lua, ()| unsafe {
            lua.exec_raw::<()>((), |state| ffi::lua_setwarnf(state, Some(print_warning), null_mut()))
        })?,
    )?;
    module.set(
        "exit_on_broken_pipe",
        lua.create_function(|_, ()| {
            // SAFETY: see the handler.
            unsafe { libc::signal(libc::SIGPIPE, handle_broken_pipe as *const () as usize) };
            Ok(())
        })?,
    )?;
    Ok(module)
}
