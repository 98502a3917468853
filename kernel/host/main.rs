//! Creates a Lua state and passes it the command line.
//!
//! Rust's runtime initialization is skipped. It reads `/proc/self/maps` and gives every thread a signal stack, only to
//! report stack overflows; `prepare_process` does the rest of its work.
#![no_main]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;

use std::ffi::{CStr, c_char, c_int};

use mlua::{BString, Function, Lua, Table};

fn run_cli(lua: &Lua, arguments: impl Iterator<Item = BString>) -> mlua::Result<u8> {
    panto::install(lua)?;
    let cli: Table = lua.globals().get::<Function>("require")?.call("std.cli")?;
    panto::interpreter::run_to_exit_status(cli.get::<Function>("main")?.call(lua.create_sequence_from(arguments)?)?)
}

/// Makes a write to a closed pipe return an error, and prevents a file from reusing the descriptor of a closed standard
/// stream.
fn prepare_process() {
    // SAFETY: the only pointer is a C string.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        for stream in 0..3 {
            if libc::fcntl(stream, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::enable_huge_pages();
    prepare_process();
    // SAFETY: users' Lua has their full rights, the debug library and C modules included.
    let lua = unsafe { Lua::unsafe_new() };
    // Without Rust's runtime initialization, `std::env::args` is empty on some C libraries, such as musl.
    // SAFETY: the C library passes `argc` strings, which last as long as the process.
    let arguments = (1..argc as usize).map(|index| unsafe { CStr::from_ptr(*argv.add(index)) }.to_bytes().into());
    let status = run_cli(&lua, arguments).map(c_int::from).unwrap_or_else(|error| {
        eprintln!("panto: {error}");
        libc::EXIT_FAILURE
    });
    #[cfg(target_os = "linux")]
    panto_sandbox::terminate_launchers();
    // The system frees the state faster than the collector can, and libuv's destructor would wait for a name lookup.
    // SAFETY: a null stream means all of them.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
