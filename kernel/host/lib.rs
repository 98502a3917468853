//! The host: gives a Lua state luv, the primitives (`panto.kernel.*`) and the embedded modules.

mod assets;
pub mod interpreter;
mod luv;
mod watchdog;

use std::ffi::c_int;

use mlua::{Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table, lua_State};
use panto_base::Module;

const HOST_MODULES: &[Module] = &[
    ("assets", assets::open_module),
    ("host", luv::open_module),
    ("interpreter", interpreter::open_module),
    ("watchdog", watchdog::open_module),
];
const MODULES: &[&[Module]] = &[
    HOST_MODULES,
    panto_base::MODULES,
    panto_packages::MODULES,
    panto_plugins::MODULES,
    panto_sandbox::MODULES,
    panto_snapshots::MODULES,
    panto_text::MODULES,
];

fn find_loader(lua: &Lua, name: &str) -> mlua::Result<Option<Function>> {
    if let Some(primitive) = name.strip_prefix("panto.kernel.") {
        let module = MODULES.iter().copied().flatten().find(|(name, _)| *name == primitive);
        return module.map(|&(_, open)| lua.create_function(move |lua, ()| open(lua))).transpose();
    }
    if !matches!(name.split('.').next(), Some("std" | "panto")) {
        return Ok(None);
    }
    let path = name.replace('.', "/");
    match assets::load_asset(lua, &format!("lua/{path}.lua"))? {
        None => assets::load_asset(lua, &format!("lua/{path}/init.lua")),
        loader => Ok(loader),
    }
}

fn search_module(lua: &Lua, name: LuaString) -> mlua::Result<MultiValue> {
    match find_loader(lua, &name.to_string_lossy())? {
        Some(loader) => (loader, ":panto:").into_lua_multi(lua),
        None => Ok(MultiValue::new()),
    }
}

pub fn install(lua: &Lua) -> mlua::Result<()> {
    luv::install(lua)?;
    // After `package.preload` and ahead of the disk, where the tree has the same sources for reading.
    let searchers: Table = lua.globals().get::<Table>("package")?.get("searchers")?;
    searchers.raw_insert(2, lua.create_function(search_module)?)
}

#[unsafe(no_mangle)]
pub extern "C" fn panto_abi() -> c_int {
    env!("PANTO_HOST_ABI").parse().unwrap_or_default()
}

/// What `require "panto"` runs in a state that the host did not set up.
///
/// # Safety
/// To be called by Lua, as a `lua_CFunction`.
#[cfg_attr(feature = "module", unsafe(export_name = "luaopen_panto"))]
#[cfg_attr(not(feature = "module"), unsafe(no_mangle))]
pub unsafe extern "C-unwind" fn panto_open(state: *mut lua_State) -> c_int {
    unsafe {
        Lua::entrypoint1(state, |lua| {
            install(lua)?;
            if cfg!(feature = "module") {
                lua.load("require('std.system.luv_finalizers').patch_finalizers()").exec()?;
            }
            find_loader(lua, "panto")?.expect("the panto module is embedded").call::<Table>("panto")
        })
    }
}
