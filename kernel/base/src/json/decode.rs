//! Builds Lua values directly from parser events.

use std::ffi::c_int;
use std::fmt;

use mlua::ffi;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{ARRAY_MARK, get_bytes, push_bytes, push_error};

/// serde_json rejects more than 128 levels, and each level uses at most two slots: a table and a key.
const STACK_SLOTS: c_int = 2 * 128 + 8;

/// Pushes one value on the stack, and returns whether that value is null.
#[derive(Clone, Copy)]
struct ValuePusher {
    state: *mut ffi::lua_State,
    drop_nulls: bool,
}

impl<'de> DeserializeSeed<'de> for ValuePusher {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<bool, D::Error> {
        parser.deserialize_any(self)
    }
}

// SAFETY, throughout: `decode` has reserved the stack slots, and no call here runs a metamethod.
impl<'de> Visitor<'de> for ValuePusher {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        unsafe { ffi::lua_pushlightuserdata(self.state, std::ptr::null_mut()) };
        Ok(true)
    }

    fn visit_bool<E>(self, value: bool) -> Result<bool, E> {
        unsafe { ffi::lua_pushboolean(self.state, value.into()) };
        Ok(false)
    }

    fn visit_i64<E>(self, value: i64) -> Result<bool, E> {
        unsafe { ffi::lua_pushinteger(self.state, value) };
        Ok(false)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<bool, E> {
        i64::try_from(value).map_or_else(|_| self.visit_f64(value as f64), |value| self.visit_i64(value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<bool, E> {
        unsafe { ffi::lua_pushnumber(self.state, value) };
        Ok(false)
    }

    fn visit_str<E>(self, value: &str) -> Result<bool, E> {
        unsafe { push_bytes(self.state, value.as_bytes()) };
        Ok(false)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        unsafe {
            ffi::lua_createtable(self.state, 1, 0);
            let mut length = 0;
            while items.next_element_seed(self)?.is_some() {
                length += 1;
                ffi::lua_rawseti(self.state, -2, length);
            }
            ffi::lua_pushvalue(self.state, ARRAY_MARK);
            ffi::lua_setmetatable(self.state, -2);
        }
        Ok(false)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<bool, A::Error> {
        unsafe {
            // Most objects are small; growing a table from nothing would rehash it three times.
            ffi::lua_createtable(self.state, 0, 4);
            while fields.next_key_seed(self)?.is_some() {
                if fields.next_value_seed(self)? && self.drop_nulls {
                    ffi::lua_pop(self.state, 2);
                } else {
                    ffi::lua_rawset(self.state, -3);
                }
            }
        }
        Ok(false)
    }
}

/// `decode(text, drop_nulls)`: the value, or nil and a message.
pub unsafe extern "C-unwind" fn decode(state: *mut ffi::lua_State) -> c_int {
    unsafe {
        let text = get_bytes(state, 1);
        ffi::luaL_checkstack(state, STACK_SLOTS, c"JSON".as_ptr());
        let pusher = ValuePusher { state, drop_nulls: ffi::lua_toboolean(state, 2) != 0 };
        // Checking the whole text once is much faster than checking each string in it.
        let parsed = std::str::from_utf8(text).map_err(Error::custom).and_then(|text| {
            let mut parser = serde_json::Deserializer::from_str(text);
            pusher.deserialize(&mut parser).and_then(|_| parser.end())
        });
        parsed.map_or_else(|error| push_error(state, error), |()| 1)
    }
}
