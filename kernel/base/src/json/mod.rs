//! `panto.kernel.json`: connects serde_json directly to the Lua stack, with no intermediate tree.
//!
//! The functions are C closures over two metatables, which mark arrays and pre-encoded JSON.

mod decode;
mod encode;

use std::ffi::c_int;

use mlua::{Function, Lua, Table, Value, ffi};

const ARRAY_MARK: c_int = ffi::lua_upvalueindex(1);
const RAW_MARK: c_int = ffi::lua_upvalueindex(2);

unsafe fn push_bytes(state: *mut ffi::lua_State, bytes: &[u8]) {
    unsafe { ffi::lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len()) };
}

/// Returns the string at `index`, which must stay on the stack while the slice is in use.
unsafe fn get_bytes<'a>(state: *mut ffi::lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    unsafe { std::slice::from_raw_parts(ffi::luaL_checklstring(state, index, &mut length).cast(), length) }
}

unsafe fn push_error(state: *mut ffi::lua_State, error: serde_json::Error) -> c_int {
    unsafe {
        ffi::lua_settop(state, 0);
        ffi::lua_pushnil(state);
        push_bytes(state, error.to_string().as_bytes());
    }
    2
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    let marks = (lua.create_table()?, lua.create_table()?);
    for (name, function) in [("decode", decode::decode as ffi::lua_CFunction), ("encode", encode::encode)] {
        // SAFETY: the two marks are on the stack, and become the closure's upvalues.
        let closure: Function =
            unsafe { lua.exec_raw(marks.clone(), |state| ffi::lua_pushcclosure(state, function, 2))? };
        module.set(name, closure)?;
    }
    module.set("array_mark", marks.0)?;
    module.set("raw_mark", marks.1)?;
    module.set("null", Value::NULL)?;
    Ok(module)
}
