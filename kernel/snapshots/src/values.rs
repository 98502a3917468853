//! Conversions to and from the tables that `panto.snapshots` documents.

use std::ffi::OsString;
use std::path::PathBuf;

use mlua::{BString, FromLua, IntoLua, Lua, Table, Value};

use crate::diff_apply::Change;
use crate::objects::Additions;
use crate::repository::{Backup, Summary};
use crate::tree::{DIRECTORY, Entry, FILE, Id, KIND_MASK, OMITTED, SYMLINK, format_id, parse_id};

const KIND_NAMES: [(u32, &str); 3] = [(FILE, "file"), (SYMLINK, "link"), (DIRECTORY, "folder")];

/// A new object, and what was written for it.
pub struct Written {
    pub id: Id,
    pub additions: Additions,
}

impl IntoLua for Written {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let mut files = self.additions.files;
        files.sort_unstable();
        files.dedup();
        let table = lua.create_table_from([("id", format_id(&self.id))])?;
        table.set("added", self.additions.bytes)?;
        table.set("files", lua.create_sequence_from(files.into_iter().map(PathBuf::into_os_string))?)?;
        table.into_lua(lua)
    }
}

impl IntoLua for Entry {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let kind_name = KIND_NAMES.iter().find(|(kind, _)| *kind == self.kind()).map_or("omitted", |(_, name)| name);
        let table = lua.create_table_from([("kind", kind_name)])?;
        table.set("mode", self.mode & !KIND_MASK)?;
        table.set("id", format_id(&self.id))?;
        table.set("reason", self.get_reason_name())?;
        table.into_lua(lua)
    }
}

impl FromLua for Entry {
    fn from_lua(value: Value, lua: &Lua) -> mlua::Result<Entry> {
        let table = Table::from_lua(value, lua)?;
        let kind_name = table.get::<String>("kind")?;
        let kind = KIND_NAMES.iter().find(|(_, name)| *name == kind_name).map_or(OMITTED, |(kind, _)| *kind);
        let id = match kind {
            FILE | SYMLINK => {
                parse_id(&table.get::<BString>("id")?).map_err(|error| mlua::Error::runtime(error.message))?
            }
            _ => Id::default(),
        };
        Ok(Entry { mode: kind | table.get::<u32>("mode")? & 0o7777, id })
    }
}

impl IntoLua for Change {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let table = lua.create_table_from([("old", self.old), ("new", self.new)])?;
        table.set("path", self.path.into_os_string())?;
        table.into_lua(lua)
    }
}

impl FromLua for Change {
    fn from_lua(value: Value, lua: &Lua) -> mlua::Result<Change> {
        let table = Table::from_lua(value, lua)?;
        Ok(Change { path: table.get::<OsString>("path")?.into(), old: table.get("old")?, new: table.get("new")? })
    }
}

impl IntoLua for Summary {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        lua.create_table_from([("branch", self.branch), ("commit", self.commit)])?.into_lua(lua)
    }
}

impl IntoLua for Backup {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let table = Table::from_lua(self.summary.into_lua(lua)?, lua)?;
        table.set("path", self.path.into_os_string())?;
        table.set("id", format_id(&self.id))?;
        table.into_lua(lua)
    }
}
