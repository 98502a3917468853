//! Plain data that is copied from one Lua state to another.

use std::ffi::{CStr, c_int, c_void};

use mlua::{IntoLua, Lua, MultiValue, Table, ffi};

pub const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 100;
/// The approximate overhead of a value, so that the size limit also bounds many small values.
const BYTES_PER_VALUE: usize = 32;

/// Its address is the registry key of the metatable that marks arrays.
static ARRAY_MARK: u8 = 0;

pub enum Value {
    Nil,
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Bytes(Vec<u8>),
    Table { is_array: bool, pairs: Vec<(Value, Value)> },
}

fn get_array_mark_key() -> *const c_void {
    (&raw const ARRAY_MARK).cast()
}

/// Pops the table that is to mark arrays in this state.
pub unsafe fn set_array_mark(state: *mut ffi::lua_State) {
    unsafe { ffi::lua_rawsetp(state, ffi::LUA_REGISTRYINDEX, get_array_mark_key()) };
}

pub fn set_host_array_mark(lua: &Lua, mark: Table) -> mlua::Result<()> {
    // SAFETY: the mark is on the stack.
    unsafe { lua.exec_raw(mark, |state| set_array_mark(state)) }
}

/// Returns the value at `index`, which must be a string and stay on the stack while the slice is in use.
pub unsafe fn get_bytes<'a>(state: *mut ffi::lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    unsafe { std::slice::from_raw_parts(ffi::lua_tolstring(state, index, &mut length).cast(), length) }
}

struct Reader {
    state: *mut ffi::lua_State,
    remaining_bytes: usize,
}

// SAFETY, throughout: each level reserves its stack slots, and no call here runs a metamethod or raises.
impl Reader {
    fn reserve_bytes(&mut self, bytes: usize) -> Result<(), String> {
        let too_large = || format!("a value is larger than the limit of {} MiB", MAX_BYTES >> 20);
        self.remaining_bytes = self.remaining_bytes.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    unsafe fn read_value(&mut self, index: c_int, depth: usize) -> Result<Value, String> {
        let state = self.state;
        self.reserve_bytes(BYTES_PER_VALUE)?;
        unsafe {
            Ok(match ffi::lua_type(state, index) {
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TLIGHTUSERDATA if ffi::lua_touserdata(state, index).is_null() => Value::Null,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(state, index) != 0),
                ffi::LUA_TNUMBER if ffi::lua_isinteger(state, index) != 0 => {
                    Value::Integer(ffi::lua_tointeger(state, index))
                }
                ffi::LUA_TNUMBER => Value::Float(ffi::lua_tonumber(state, index)),
                ffi::LUA_TSTRING => {
                    let bytes = get_bytes(state, index);
                    self.reserve_bytes(bytes.len())?;
                    Value::Bytes(bytes.to_vec())
                }
                ffi::LUA_TTABLE => self.read_table(ffi::lua_absindex(state, index), depth + 1)?,
                other => {
                    let name = CStr::from_ptr(ffi::lua_typename(state, other)).to_string_lossy();
                    return Err(format!("a {name} is not data"));
                }
            })
        }
    }

    unsafe fn read_table(&mut self, index: c_int, depth: usize) -> Result<Value, String> {
        let (state, mut is_array, mut pairs) = (self.state, false, Vec::new());
        unsafe {
            if depth > MAX_DEPTH || ffi::lua_checkstack(state, 3) == 0 {
                return Err(format!("a table contains itself or is nested more than {MAX_DEPTH} levels deep"));
            }
            if ffi::lua_getmetatable(state, index) != 0 {
                ffi::lua_rawgetp(state, ffi::LUA_REGISTRYINDEX, get_array_mark_key());
                is_array = ffi::lua_rawequal(state, -1, -2) != 0;
                ffi::lua_pop(state, 2);
            }
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, index) != 0 {
                pairs.push((self.read_value(-2, depth)?, self.read_value(-1, depth)?));
                ffi::lua_pop(state, 1);
            }
        }
        Ok(Value::Table { is_array, pairs })
    }
}

/// Copies every value on the stack, and clears the stack.
pub unsafe fn take_all(state: *mut ffi::lua_State) -> Result<Vec<Value>, String> {
    let mut reader = Reader { state, remaining_bytes: MAX_BYTES };
    unsafe {
        let values = (1..=ffi::lua_gettop(state)).map(|index| reader.read_value(index, 0)).collect();
        ffi::lua_settop(state, 0);
        values
    }
}

pub fn copy_from_host(lua: &Lua, values: MultiValue) -> mlua::Result<Result<Vec<Value>, String>> {
    let mut copied = Ok(Vec::new());
    // SAFETY: the stack holds the values and nothing else.
    unsafe { lua.exec_raw::<()>(values, |state| copied = take_all(state))? };
    Ok(copied)
}

impl Value {
    /// Raises when the state is out of memory, so no frame between here and Lua's may own anything.
    pub unsafe fn push(&self, state: *mut ffi::lua_State) {
        unsafe {
            ffi::luaL_checkstack(state, 2, c"a copied value".as_ptr());
            match self {
                Value::Nil => ffi::lua_pushnil(state),
                Value::Null => ffi::lua_pushlightuserdata(state, std::ptr::null_mut()),
                Value::Boolean(value) => ffi::lua_pushboolean(state, (*value).into()),
                Value::Integer(value) => ffi::lua_pushinteger(state, *value),
                Value::Float(value) => ffi::lua_pushnumber(state, *value),
                Value::Bytes(bytes) => _ = ffi::lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len()),
                Value::Table { is_array, pairs } => {
                    // With no size given, a list ends up in the table's array part, and keeps its order in `pairs`.
                    ffi::lua_createtable(state, 0, 0);
                    for (key, value) in pairs {
                        key.push(state);
                        value.push(state);
                        ffi::lua_rawset(state, -3);
                    }
                    if *is_array {
                        ffi::lua_rawgetp(state, ffi::LUA_REGISTRYINDEX, get_array_mark_key());
                        ffi::lua_setmetatable(state, -2);
                    }
                }
            }
        }
    }
}

impl IntoLua for Value {
    fn into_lua(self, lua: &Lua) -> mlua::Result<mlua::Value> {
        // SAFETY: the call is protected, and the value is owned outside it.
        unsafe { lua.exec_raw((), |state| self.push(state)) }
    }
}
