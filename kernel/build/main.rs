//! Embeds the Lua modules and the files of the runtime tree, and exports the C API for rocks.

mod assets;
mod bytecode;
mod embed;

use std::env;
use std::path::PathBuf;

/// Increment it when `panto_open` changes its signature or behavior; `panto.so` rejects any other value.
const HOST_ABI: &str = "1";

fn main() {
    println!("cargo:rustc-env=PANTO_HOST_ABI={HOST_ABI}");
    let output_directory = PathBuf::from(env::var("OUT_DIR").unwrap());
    let is_macos = env::var("CARGO_CFG_TARGET_OS").unwrap() == "macos";
    embed::write_assets(&assets::collect_assets(&output_directory, is_macos), &output_directory);

    let arguments: &[&str] = if is_macos {
        &["-Wl,-export_dynamic"]
    } else {
        &[
            "-Wl,--export-dynamic-symbol=lua_*",
            "-Wl,--export-dynamic-symbol=luaL_*",
            "-Wl,--export-dynamic-symbol=luaopen_*",
            "-Wl,--export-dynamic-symbol=uv_*",
            "-Wl,--export-dynamic-symbol=luv_*",
            "-Wl,--export-dynamic-symbol=panto_*",
            // Relocating the crates' tables would cost every start a megabyte of memory and most of a millisecond.
            "-no-pie",
            // Tells the watchdog which coroutine is running.
            "-Wl,--wrap=lua_resume",
        ]
    };
    if env::var("CARGO_CFG_TARGET_ENV").unwrap() == "gnu" {
        // The unwinder as an archive, which is one library fewer to load at each start.
        println!("cargo:rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
    for argument in arguments {
        println!("cargo:rustc-link-arg-bins={argument}");
    }
}
