//! The part of luv's C API that a host needs. `L` is a `lua_State`, whichever crate declares it.

use std::ffi::{c_int, c_void};

pub type State = *mut c_void;
/// Calls the function below `nargs` arguments; returns the number of results, or minus the status.
pub type Pcall = unsafe extern "C-unwind" fn(State, nargs: c_int, nresults: c_int, flags: c_int) -> c_int;
pub type AcquireVm = unsafe extern "C-unwind" fn() -> State;
pub type ReleaseVm = unsafe extern "C-unwind" fn(State);

unsafe extern "C-unwind" {
    pub fn luaopen_luv(state: State) -> c_int;
    pub fn luv_set_callback(state: State, pcall: Pcall);
    pub fn luv_set_thread(state: State, pcall: Pcall);
    pub fn luv_set_thread_cb(acquire: AcquireVm, release: ReleaseVm);
}
