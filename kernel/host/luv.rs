//! `panto.kernel.host`: how luv is connected to a state, its callbacks and its worker threads.

use std::ffi::{CStr, c_int};
use std::sync::Mutex;

use luv_sys::State;
use mlua::{BString, Function, Lua, Table, ffi};

const ERROR_HANDLER: &CStr = c"panto.callback_error";

static THREAD_PRELUDE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// A message handler, so that Lua's own handler sees the stack of the callback that failed.
unsafe extern "C-unwind" fn report_error(state: *mut ffi::lua_State) -> c_int {
    unsafe {
        if ffi::lua_getfield(state, ffi::LUA_REGISTRYINDEX, ERROR_HANDLER.as_ptr()) == ffi::LUA_TFUNCTION {
            ffi::lua_pushvalue(state, 1);
            ffi::lua_call(state, 1, 0);
        } else {
            ffi::luaL_traceback(state, state, ffi::luaL_tolstring(state, 1, std::ptr::null_mut()), 1);
            let message = CStr::from_ptr(ffi::lua_tostring(state, -1));
            eprintln!("error in a luv callback or thread: {}", message.to_string_lossy());
        }
    }
    0
}

/// luv's own version exits the process on an error in a callback or a thread, which would leave a terminal raw.
unsafe extern "C-unwind" fn call_and_report_error(state: State, nargs: c_int, nresults: c_int, _: c_int) -> c_int {
    let state = state.cast();
    unsafe {
        let handler = ffi::lua_gettop(state) - nargs;
        ffi::lua_pushcfunction(state, report_error);
        ffi::lua_insert(state, handler);
        let status = ffi::lua_pcall(state, nargs, nresults, handler);
        ffi::lua_remove(state, handler);
        if status == ffi::LUA_OK {
            return ffi::lua_gettop(state) - handler + 1;
        }
        ffi::lua_pop(state, 1);
        -status
    }
}

unsafe extern "C-unwind" fn open_luv(state: *mut ffi::lua_State) -> c_int {
    unsafe {
        luv_sys::luv_set_callback(state.cast(), call_and_report_error);
        luv_sys::luv_set_thread(state.cast(), call_and_report_error);
        luv_sys::luaopen_luv(state.cast())
    }
}

unsafe extern "C-unwind" fn acquire_thread_state() -> State {
    let prelude = THREAD_PRELUDE.lock().unwrap().clone();
    unsafe {
        let state = ffi::luaL_newstate();
        ffi::luaL_openlibs(state);
        ffi::luaL_requiref(state, c"luv".as_ptr(), open_luv, 0);
        ffi::luaL_loadbuffer(state, prelude.as_ptr().cast(), prelude.len(), c"=thread prelude".as_ptr());
        call_and_report_error(state.cast(), 0, 0, 0);
        ffi::lua_settop(state, 0);
        state.cast()
    }
}

unsafe extern "C-unwind" fn release_thread_state(state: State) {
    unsafe {
        crate::interpreter::prepare_to_close(state.cast());
        ffi::lua_close(state.cast());
    }
}

pub fn install(lua: &Lua) -> mlua::Result<()> {
    // SAFETY: the three functions follow the protocols in luv.h and lua.h.
    unsafe {
        luv_sys::luv_set_thread_cb(acquire_thread_state, release_thread_state);
        lua.preload_module("luv", lua.create_c_function(open_luv)?)
    }
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("version", env!("CARGO_PKG_VERSION"))?;
    module.set("update_url", option_env!("PANTO_UPDATE_URL"))?;
    module.set("abi", crate::panto_abi())?;
    module.set("embedded", cfg!(not(feature = "module")))?;
    module.set(
        "on_callback_error",
        lua.create_function(|lua, handler: Option<Function>| {
            lua.set_named_registry_value(&ERROR_HANDLER.to_string_lossy(), handler)
        })?,
    )?;
    module.set(
        "set_thread_prelude",
        lua.create_function(|_, source: BString| {
            *THREAD_PRELUDE.lock().unwrap() = source.into();
            Ok(())
        })?,
    )?;
    Ok(module)
}
