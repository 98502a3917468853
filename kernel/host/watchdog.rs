//! `panto.kernel.watchdog`: calls a Lua function in the middle of whatever Lua is running.
//!
//! A signal sets a debug hook, as Lua's own interpreter does, so running code pays nothing.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mlua::{Function, Lua, Table, ffi};

const CALLBACK: &CStr = c"panto.watchdog";

static WATCHED_THREAD: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static MAIN: Cell<*mut ffi::lua_State> = const { Cell::new(null_mut()) };
    static COROUTINE: Cell<*mut ffi::lua_State> = const { Cell::new(null_mut()) };
}

/// Hooks belong to one coroutine and Lua does not say which is running, so the linker routes
/// every resume through here.
#[cfg(all(target_os = "linux", not(feature = "module")))]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn __wrap_lua_resume(
    state: *mut ffi::lua_State,
    from: *mut ffi::lua_State,
    nargs: c_int,
    nresults: *mut c_int,
) -> c_int {
    unsafe extern "C-unwind" {
        fn __real_lua_resume(_: *mut ffi::lua_State, _: *mut ffi::lua_State, _: c_int, _: *mut c_int) -> c_int;
    }
    let outer = COROUTINE.replace(state);
    let status = unsafe { __real_lua_resume(state, from, nargs, nresults) };
    COROUTINE.set(outer);
    status
}

unsafe extern "C-unwind" fn run_callback(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    unsafe {
        ffi::lua_sethook(state, None, 0, 0);
        let top = ffi::lua_gettop(state);
        let yieldable = ffi::lua_isyieldable(state);
        let mut suspend = false;
        if ffi::lua_getfield(state, ffi::LUA_REGISTRYINDEX, CALLBACK.as_ptr()) == ffi::LUA_TFUNCTION {
            ffi::lua_pushboolean(state, yieldable);
            ffi::lua_call(state, 1, 1);
            suspend = ffi::lua_toboolean(state, -1) != 0;
        }
        ffi::lua_settop(state, top);
        if suspend && yieldable != 0 {
            ffi::lua_yield(state, 0);
        }
    }
}

extern "C" fn handle_signal(signal: c_int) {
    let watched = WATCHED_THREAD.load(Relaxed) as libc::pthread_t;
    unsafe {
        if libc::pthread_self() != watched {
            libc::pthread_kill(watched, signal);
            return;
        }
        let state = if COROUTINE.get().is_null() { MAIN.get() } else { COROUTINE.get() };
        // A hook that is already set is a debugger's or a sandbox's.
        if ffi::lua_gethook(state).is_none() {
            ffi::lua_sethook(state, Some(run_callback), ffi::LUA_MASKCOUNT, 1);
        }
    }
}

/// Routes `signal` to `callback`, or restores its default action if `callback` is `None`.
fn set_signal_callback(lua: &Lua, signal: c_int, flags: c_int, callback: Option<Function>) -> mlua::Result<()> {
    let handler = callback.as_ref().map_or(libc::SIG_DFL, |_| handle_signal as *const () as usize);
    lua.set_named_registry_value(&CALLBACK.to_string_lossy(), callback)?;
    // SAFETY: the handler calls only functions that are safe in one, on the thread that owns the state.
    unsafe {
        lua.exec_raw::<()>((), |state| {
            ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, ffi::LUA_RIDX_MAINTHREAD);
            MAIN.set(ffi::lua_tothread(state, -1));
        })?;
        WATCHED_THREAD.store(libc::pthread_self() as usize, Relaxed);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = flags;
        libc::sigaction(signal, &action, null_mut());
    }
    Ok(())
}

/// Counts CPU time rather than wall-clock time, so that an idle process is never woken.
fn set_cpu_time_callback(lua: &Lua, (milliseconds, callback): (u32, Function)) -> mlua::Result<()> {
    set_signal_callback(lua, libc::SIGVTALRM, libc::SA_RESTART, Some(callback))?;
    let period = libc::timeval { tv_sec: (milliseconds / 1000).into(), tv_usec: (milliseconds % 1000 * 1000) as _ };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: both pointers are valid or null.
    unsafe { libc::setitimer(libc::ITIMER_VIRTUAL, &timer, null_mut()) };
    Ok(())
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("on_cpu_time", lua.create_function(set_cpu_time_callback)?)?;
    module.set(
        "on_interrupt",
        lua.create_function(|lua, callback| set_signal_callback(lua, libc::SIGINT, libc::SA_RESETHAND, callback))?,
    )?;
    Ok(module)
}
