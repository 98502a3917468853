//! `panto.kernel.line_editor`: reads a line at a terminal, with editing and history.

use mlua::{IntoLuaMulti, Lua, Table};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

const HISTORY_LINES: usize = 1000;

fn create_editor() -> rustyline::Result<DefaultEditor> {
    DefaultEditor::with_config(Config::builder().auto_add_history(true).max_history_size(HISTORY_LINES)?.build())
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let mut editor = create_editor().map_err(mlua::Error::external)?;
    let module = lua.create_table()?;
    module.set(
        "read",
        lua.create_function_mut(move |lua, prompt: String| match editor.readline(&prompt) {
            Ok(line) => line.into_lua_multi(lua),
            Err(ReadlineError::Eof) => ().into_lua_multi(lua),
            Err(ReadlineError::Interrupted) => false.into_lua_multi(lua),
            Err(error) => (mlua::Nil, error.to_string()).into_lua_multi(lua),
        })?,
    )?;
    Ok(module)
}
