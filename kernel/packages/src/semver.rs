//! `panto.kernel.semver`: semantic versions and ranges.

use mlua::{Lua, LuaString, Table};
use semver::{Version, VersionReq};

fn parse_version(text: &str) -> Result<Version, String> {
    Version::parse(text).map_err(|error| format!("{text:?} is not a version such as 1.2.3: {error}"))
}

fn version_to_table(lua: &Lua, version: Version) -> mlua::Result<Table> {
    let table =
        lua.create_table_from([("major", version.major), ("minor", version.minor), ("patch", version.patch)])?;
    table.set("pre", Some(version.pre.as_str()).filter(|pre| !pre.is_empty()))?;
    table.set("build", Some(version.build.as_str()).filter(|build| !build.is_empty()))?;
    Ok(table)
}

fn parse_to_table(lua: &Lua, text: LuaString) -> mlua::Result<Result<Table, String>> {
    match parse_version(&text.to_string_lossy()) {
        Ok(version) => version_to_table(lua, version).map(Ok),
        Err(message) => Ok(Err(message)),
    }
}

fn compare_versions(a: &str, b: &str) -> Result<i8, String> {
    Ok(parse_version(a)?.cmp_precedence(&parse_version(b)?) as i8)
}

fn satisfies_range(version: &str, range: &str) -> Result<bool, String> {
    let requirement =
        VersionReq::parse(range).map_err(|error| format!("{range:?} is not a range such as ^1.2: {error}"))?;
    Ok(requirement.matches(&parse_version(version)?))
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("parse", lua.create_function(parse_to_table)?)?;
    module.set(
        "compare",
        lua.create_function(|_, (a, b): (LuaString, LuaString)| {
            Ok(compare_versions(&a.to_string_lossy(), &b.to_string_lossy()))
        })?,
    )?;
    module.set(
        "satisfies",
        lua.create_function(|_, (version, range): (LuaString, LuaString)| {
            Ok(satisfies_range(&version.to_string_lossy(), &range.to_string_lossy()))
        })?,
    )?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_by_precedence() {
        assert_eq!(compare_versions("1.10.0", "1.9.0"), Ok(1));
        assert_eq!(compare_versions("1.0.0-rc.1", "1.0.0"), Ok(-1));
        assert_eq!(compare_versions("1.0.0+a", "1.0.0+b"), Ok(0));
    }

    #[test]
    fn treats_a_bare_version_as_a_caret_range() {
        assert_eq!(satisfies_range("1.9.0", "1.2"), Ok(true));
        assert_eq!(satisfies_range("2.0.0", "1.2"), Ok(false));
    }

    #[test]
    fn names_the_invalid_argument() {
        assert!(satisfies_range("1.0", "*").unwrap_err().starts_with(r#""1.0" is not a version"#));
        assert!(satisfies_range("1.0.0", "=> 1").unwrap_err().starts_with(r#""=> 1" is not a range"#));
    }
}
