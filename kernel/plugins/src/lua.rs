//! A Lua state with a capped allocator and a hook that meters every coroutine.
//!
//! It uses the C API because mlua hooks one coroutine at a time and has no memory limit in a module. The caller's first
//! chunk decides which parts of the standard library a plugin can access.

use std::cell::{Cell, UnsafeCell};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use mlua::ffi::{self, lua_State};

use crate::channel::{CallError, Channel, Runtime};
use crate::value::{self, Value};

const INSTRUCTIONS_PER_HOOK: c_int = 100;
/// Everything allocated during initialization stays in use, so the collector is given this much credit.
const START_KIB: c_int = 128;
/// More would not fit in the host's own stack of results.
const MAX_VALUES: c_int = 256;
const DISPATCHER: &CStr = c"dispatcher";
const LIBRARIES: [(&CStr, ffi::lua_CFunction); 7] = [
    (c"_G", ffi::luaopen_base),
    (c"coroutine", ffi::luaopen_coroutine),
    (c"math", ffi::luaopen_math),
    (c"os", ffi::luaopen_os),
    (c"string", ffi::luaopen_string),
    (c"table", ffi::luaopen_table),
    (c"utf8", ffi::luaopen_utf8),
];

struct Guest {
    channel: Channel,
    first_chunk: Vec<u8>,
    used_bytes: Cell<usize>,
    max_bytes: Cell<usize>,
    /// Values are stored here while they are pushed, because a Lua error would skip the destructors of a Rust frame.
    incoming: UnsafeCell<Vec<Value>>,
}

// SAFETY, throughout: the state is used by one thread at a time and is closed before its `Guest` is dropped, and no frame
// owns anything when it calls a function that may raise.
unsafe fn get_guest<'a>(state: *mut lua_State) -> &'a Guest {
    let mut data = null_mut();
    unsafe {
        ffi::lua_getallocf(state, &mut data);
        &*data.cast()
    }
}

unsafe extern "C" fn allocate(data: *mut c_void, block: *mut c_void, old_size: usize, new_size: usize) -> *mut c_void {
    unsafe {
        let guest: &Guest = &*data.cast();
        let old_size = if block.is_null() { 0 } else { old_size };
        let used_bytes = (guest.used_bytes.get() - old_size).saturating_add(new_size);
        if new_size > old_size && used_bytes > guest.max_bytes.get() {
            return null_mut();
        }
        let new_block = if new_size == 0 {
            libc::free(block);
            null_mut()
        } else {
            libc::realloc(block, new_size)
        };
        if new_size == 0 || !new_block.is_null() {
            guest.used_bytes.set(used_bytes);
        }
        new_block
    }
}

unsafe fn charge_or_raise(state: *mut lua_State, instructions: u64) {
    unsafe {
        if get_guest(state).channel.charge_instructions(instructions).is_err() {
            ffi::lua_pushstring(state, c"the call was stopped".as_ptr());
            ffi::lua_error(state);
        }
    }
}

/// New coroutines inherit it. As it also runs on every call, a stopped guest cannot enter another `pcall`, and
/// a C function cannot loop unmetered by calling others.
unsafe extern "C-unwind" fn meter_instructions(state: *mut lua_State, event: *mut ffi::lua_Debug) {
    unsafe {
        charge_or_raise(state, if (*event).event == ffi::LUA_HOOKCOUNT { INSTRUCTIONS_PER_HOOK as u64 } else { 0 })
    }
}

/// The guest's spend(instructions).
unsafe extern "C-unwind" fn charge_from_lua(state: *mut lua_State) -> c_int {
    unsafe { charge_or_raise(state, ffi::luaL_checknumber(state, 1) as u64) };
    0
}

/// The guest's stopped().
unsafe extern "C-unwind" fn is_stopped(state: *mut lua_State) -> c_int {
    unsafe { ffi::lua_pushboolean(state, get_guest(state).channel.check_limits().is_err().into()) };
    1
}

unsafe fn take_outgoing(state: *mut lua_State) -> Result<Vec<Value>, String> {
    unsafe {
        if ffi::lua_gettop(state) > MAX_VALUES {
            return Err(format!("there are more than {MAX_VALUES} values"));
        }
        value::take_all(state)
    }
}

unsafe fn push_incoming(state: *mut lua_State) -> c_int {
    unsafe {
        let incoming = get_guest(state).incoming.get();
        for value in &*incoming {
            value.push(state);
        }
        std::mem::take(&mut *incoming).len() as c_int
    }
}

/// The guest's ask(...). Returns the host's response, or false and a message if the arguments cannot be copied.
unsafe extern "C-unwind" fn call_host(state: *mut lua_State) -> c_int {
    unsafe {
        let guest = get_guest(state);
        *guest.incoming.get() = match take_outgoing(state) {
            Ok(request) => guest.channel.call_host(request).unwrap_or_default(),
            Err(message) => vec![Value::Boolean(false), Value::Bytes(message.into_bytes())],
        };
        ffi::lua_settop(state, 0);
        charge_or_raise(state, 0);
        push_incoming(state)
    }
}

/// Runs the first chunk with the three functions above, the array mark and null, and stores the dispatcher that it
/// returns.
unsafe extern "C-unwind" fn initialize_state(state: *mut lua_State) -> c_int {
    unsafe {
        for (name, open) in LIBRARIES {
            ffi::luaL_requiref(state, name.as_ptr(), open, 1);
        }
        let code = &get_guest(state).first_chunk;
        if ffi::luaL_loadbufferx(state, code.as_ptr().cast(), code.len(), c"=sandbox".as_ptr(), c"b".as_ptr()) != 0 {
            ffi::lua_error(state);
        }
        for function in [call_host, charge_from_lua, is_stopped] {
            ffi::lua_pushcfunction(state, function);
        }
        ffi::lua_createtable(state, 0, 0);
        ffi::lua_pushvalue(state, -1);
        value::set_array_mark(state);
        Value::Null.push(state);
        ffi::lua_call(state, 5, 1);
        ffi::lua_setfield(state, ffi::LUA_REGISTRYINDEX, DISPATCHER.as_ptr());
    }
    0
}

unsafe extern "C-unwind" fn dispatch_call(state: *mut lua_State) -> c_int {
    unsafe {
        ffi::lua_getfield(state, ffi::LUA_REGISTRYINDEX, DISPATCHER.as_ptr());
        ffi::lua_call(state, push_incoming(state), ffi::LUA_MULTRET);
        ffi::lua_gettop(state)
    }
}

unsafe fn call_protected(state: *mut lua_State, function: ffi::lua_CFunction) -> Result<Vec<Value>, CallError> {
    unsafe {
        ffi::lua_pushcfunction(state, function);
        let result = match ffi::lua_pcall(state, 0, ffi::LUA_MULTRET, 0) {
            ffi::LUA_OK => take_outgoing(state).map_err(|cause| format!("its result cannot be copied: {cause}").into()),
            ffi::LUA_ERRMEM => Err(CallError::MemoryLimit),
            _ if ffi::lua_type(state, -1) == ffi::LUA_TSTRING => {
                let message = value::get_bytes(state, -1);
                Err(CallError::Raised(message[..message.len().min(value::MAX_BYTES)].to_vec()))
            }
            _ => Err("it raised an error that is not a string".to_owned().into()),
        };
        ffi::lua_settop(state, 0);
        result
    }
}

/// The first call creates the state, off the host's thread.
pub struct LuaRuntime {
    guest: Rc<Guest>,
    state: *mut lua_State,
    min_used_bytes: usize,
}

// SAFETY: a Lua state keeps nothing in the thread that last ran it, and nothing else points to it or to the `Guest`.
unsafe impl Send for LuaRuntime {}

impl LuaRuntime {
    pub fn new(first_chunk: Vec<u8>, channel: Channel) -> LuaRuntime {
        let guest = Guest {
            channel,
            first_chunk,
            used_bytes: Cell::new(0),
            max_bytes: Cell::new(usize::MAX),
            incoming: Vec::new().into(),
        };
        LuaRuntime { guest: Rc::new(guest), state: null_mut(), min_used_bytes: 0 }
    }

    unsafe fn create_state(&mut self) -> Result<(), CallError> {
        let guest = &*self.guest;
        unsafe {
            // glibc grows a thread's heap a page at a time, each with a system call, unless it is asked for more.
            libc::free(std::hint::black_box(libc::malloc(START_KIB as usize * 1024)));
            let state = ffi::lua_newstate(allocate, std::ptr::from_ref(guest).cast_mut().cast());
            if state.is_null() {
                return Err(CallError::MemoryLimit);
            }
            ffi::lua_gc(state, ffi::LUA_GCSTEP, -START_KIB);
            call_protected(state, initialize_state).inspect_err(|_| ffi::lua_close(state))?;
            (self.state, self.min_used_bytes) = (state, guest.used_bytes.get());
        }
        guest.max_bytes.set(guest.used_bytes.get().saturating_add(guest.channel.limits.memory));
        Ok(())
    }
}

impl Runtime for LuaRuntime {
    fn get_channel(&self) -> &Channel {
        &self.guest.channel
    }

    fn execute_call(&mut self, arguments: Vec<Value>) -> Result<Vec<Value>, CallError> {
        unsafe {
            if self.state.is_null() {
                self.create_state()?;
            }
            let (guest, state) = (&*self.guest, self.state);
            // Lua runs an emergency collection when allocating a table or a string fails, but not for a string buffer,
            // so the garbage of earlier calls could make this call fail.
            if guest.used_bytes.get().saturating_sub(self.min_used_bytes) > guest.channel.limits.memory / 8 {
                ffi::lua_gc(state, ffi::LUA_GCCOLLECT);
                self.min_used_bytes = guest.used_bytes.get();
            }
            self.min_used_bytes = self.min_used_bytes.min(guest.used_bytes.get());
            *guest.incoming.get() = arguments;
            ffi::lua_sethook(
                state,
                Some(meter_instructions),
                ffi::LUA_MASKCOUNT | ffi::LUA_MASKCALL,
                INSTRUCTIONS_PER_HOOK,
            );
            call_protected(state, dispatch_call)
        }
    }
}

impl Drop for LuaRuntime {
    fn drop(&mut self) {
        if !self.state.is_null() {
            unsafe { ffi::lua_close(self.state) };
        }
    }
}
