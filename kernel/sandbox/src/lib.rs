//! Primitives for parsing and confining shell commands.

mod forked_call;
#[cfg(target_os = "linux")]
mod linux;
mod shell;

#[cfg(target_os = "linux")]
pub use linux::launcher::terminate_launchers;
use mlua::{Lua, Table};

pub const MODULES: &[panto_base::Module] =
    &[("confinement", open_confinement), ("landlock", open_landlock), ("shell", shell::open_module)];

/// `panto.kernel.confinement`: creates the pre-exec hook that confines a command. It is empty except on Linux.
fn open_confinement(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    #[cfg(target_os = "linux")]
    {
        module.set("create_hook", lua.create_function(linux::confinement::create_hook)?)?;
        module.set("create_launcher", lua.create_function(linux::launcher::create_launcher)?)?;
        module.set("create_mount_namespace", lua.create_function(linux::mount_namespace::create_namespace)?)?;
    }
    Ok(module)
}

/// `panto.kernel.landlock`: creates the rulesets that `panto.kernel.confinement` applies.
fn open_landlock(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table_from([("abi", 0)])?;
    #[cfg(target_os = "linux")]
    {
        module.set("abi", linux::landlock::get_abi_version())?;
        module.set("create_ruleset", lua.create_function(linux::landlock::create_ruleset)?)?;
        module.set("create_ipc_ruleset", lua.create_function(linux::landlock::create_ipc_ruleset)?)?;
    }
    Ok(module)
}
