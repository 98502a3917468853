//! Writes Lua values as JSON. Keys are sorted, so that equal values give equal bytes.

use std::ffi::{CStr, c_int};

use mlua::ffi;
use serde::ser::Error as _;
use serde_json::{Error, Result, to_writer};

use super::{ARRAY_MARK, RAW_MARK, get_bytes, push_bytes, push_error};

/// The decoder's limit, so that all encoded output can be decoded.
const MAX_DEPTH: usize = 127;

struct Encoder {
    state: *mut ffi::lua_State,
    output: Vec<u8>,
}

// SAFETY, throughout: each level reserves its stack slots, and the one metamethod that runs is a protected call.
impl Encoder {
    fn write_string(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.reserve(bytes.len() + 2);
        match std::str::from_utf8(bytes) {
            Ok(text) => to_writer(&mut self.output, text),
            Err(_) => to_writer(&mut self.output, &String::from_utf8_lossy(bytes)),
        }
    }

    /// Writes and pops the value on top of the stack.
    unsafe fn write_value(&mut self, depth: usize) -> Result<()> {
        let state = self.state;
        unsafe {
            match ffi::lua_type(state, -1) {
                ffi::LUA_TSTRING => self.write_string(get_bytes(state, -1)),
                ffi::LUA_TTABLE => self.write_table(depth + 1),
                ffi::LUA_TBOOLEAN => to_writer(&mut self.output, &(ffi::lua_toboolean(state, -1) != 0)),
                ffi::LUA_TNUMBER if ffi::lua_isinteger(state, -1) != 0 => {
                    to_writer(&mut self.output, &ffi::lua_tointeger(state, -1))
                }
                ffi::LUA_TNUMBER => match ffi::lua_tonumber(state, -1) {
                    number if number.is_finite() => to_writer(&mut self.output, &number),
                    number => Err(Error::custom(format!("cannot encode the number {number} as JSON"))),
                },
                ffi::LUA_TNIL => to_writer(&mut self.output, &()),
                ffi::LUA_TLIGHTUSERDATA if ffi::lua_touserdata(state, -1).is_null() => to_writer(&mut self.output, &()),
                other => {
                    let name = CStr::from_ptr(ffi::lua_typename(state, other)).to_string_lossy();
                    Err(Error::custom(format!("cannot encode a {name} value as JSON")))
                }
            }?;
            ffi::lua_pop(state, 1);
        }
        Ok(())
    }

    unsafe fn write_table(&mut self, depth: usize) -> Result<()> {
        let state = self.state;
        unsafe {
            if depth > MAX_DEPTH || ffi::lua_checkstack(state, 4) == 0 {
                return Err(Error::custom(format!(
                    "a table contains itself or is nested more than {MAX_DEPTH} levels deep"
                )));
            }
            let mut marked_array = false;
            if ffi::lua_getmetatable(state, -1) != 0 {
                marked_array = ffi::lua_rawequal(state, -1, ARRAY_MARK) != 0;
                let raw = ffi::lua_rawequal(state, -1, RAW_MARK) != 0;
                ffi::lua_pop(state, 1);
                if raw {
                    ffi::lua_rawgeti(state, -1, 1);
                    self.output.extend_from_slice(get_bytes(state, -1));
                    ffi::lua_pop(state, 1);
                    return Ok(());
                }
                if !marked_array && ffi::luaL_getmetafield(state, -1, c"__json".as_ptr()) != ffi::LUA_TNIL {
                    ffi::lua_pushvalue(state, -2);
                    if ffi::lua_pcall(state, 1, 1, 0) != ffi::LUA_OK {
                        let is_string = ffi::lua_type(state, -1) == ffi::LUA_TSTRING;
                        let cause = if is_string { get_bytes(state, -1) } else { b"__json raised an error" };
                        return Err(Error::custom(String::from_utf8_lossy(cause)));
                    }
                    return self.write_value(depth);
                }
            }
            let length = ffi::lua_rawlen(state, -1) as i64;
            match self.collect_keys(length)? {
                names if names.is_empty() && (length > 0 || marked_array) => self.write_array(length, depth),
                names if length == 0 => self.write_object(names, depth),
                _ => Err(Error::custom("a table mixes a list with named fields")),
            }
        }
    }

    /// Returns the table's string keys, which live as long as the table.
    unsafe fn collect_keys<'a>(&self, length: i64) -> Result<Vec<&'a [u8]>> {
        let (state, mut names) = (self.state, Vec::new());
        unsafe {
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, -2) != 0 {
                ffi::lua_pop(state, 1);
                if ffi::lua_type(state, -1) == ffi::LUA_TSTRING {
                    names.push(get_bytes(state, -1));
                } else if !(1..=length).contains(&ffi::lua_tointeger(state, -1)) {
                    return Err(Error::custom("a table has a key that is neither a string nor a list index"));
                }
            }
        }
        Ok(names)
    }

    unsafe fn write_array(&mut self, length: i64, depth: usize) -> Result<()> {
        self.output.push(b'[');
        for index in 1..=length {
            if index > 1 {
                self.output.push(b',');
            }
            unsafe {
                ffi::lua_rawgeti(self.state, -1, index);
                self.write_value(depth)?;
            }
        }
        self.output.push(b']');
        Ok(())
    }

    unsafe fn write_object(&mut self, mut names: Vec<&[u8]>, depth: usize) -> Result<()> {
        names.sort_unstable();
        self.output.push(b'{');
        for (index, name) in names.into_iter().enumerate() {
            if index > 0 {
                self.output.push(b',');
            }
            self.write_string(name)?;
            self.output.push(b':');
            unsafe {
                push_bytes(self.state, name);
                ffi::lua_rawget(self.state, -2);
                self.write_value(depth)?;
            }
        }
        self.output.push(b'}');
        Ok(())
    }
}

/// `encode(value)`: the text, or nil and a message.
pub unsafe extern "C-unwind" fn encode(state: *mut ffi::lua_State) -> c_int {
    let mut encoder = Encoder { state, output: Vec::with_capacity(256) };
    unsafe {
        ffi::lua_settop(state, 1);
        if let Err(error) = encoder.write_value(0) {
            return push_error(state, error);
        }
        push_bytes(state, &encoder.output);
    }
    1
}
