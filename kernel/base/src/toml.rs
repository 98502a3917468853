//! `panto.kernel.toml`: TOML to Lua tables and back.

use mlua::{Lua, LuaString, Table, Value};
use toml::de::{DeTable, DeValue};

struct ParseError {
    message: String,
    offset: usize,
}

fn table_to_lua(lua: &Lua, table: &DeTable, array_mark: &Table) -> mlua::Result<Result<Value, ParseError>> {
    let result = lua.create_table_with_capacity(0, table.len())?;
    for (key, value) in table {
        match value_to_lua(lua, value, array_mark)? {
            Ok(value) => result.raw_set(key.get_ref().as_ref(), value)?,
            error => return Ok(error),
        }
    }
    Ok(Ok(Value::Table(result)))
}

fn value_to_lua(
    lua: &Lua,
    value: &toml::Spanned<DeValue>,
    array_mark: &Table,
) -> mlua::Result<Result<Value, ParseError>> {
    let too_large = || ParseError { message: "the number is too large".into(), offset: value.span().start };
    Ok(match value.get_ref() {
        DeValue::String(text) => Ok(Value::String(lua.create_string(text.as_ref())?)),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map(Value::Integer).map_err(|_| too_large())
        }
        DeValue::Float(number) => number.as_str().parse().map(Value::Number).map_err(|_| too_large()),
        DeValue::Boolean(flag) => Ok(Value::Boolean(*flag)),
        DeValue::Datetime(time) => Ok(Value::String(lua.create_string(time.to_string())?)),
        DeValue::Table(table) => table_to_lua(lua, table, array_mark)?,
        DeValue::Array(items) => {
            let result = lua.create_table_with_capacity(items.len(), 0)?;
            for item in items {
                match value_to_lua(lua, item, array_mark)? {
                    Ok(item) => result.raw_push(item)?,
                    error => return Ok(error),
                }
            }
            result.set_metatable(Some(array_mark.clone()))?;
            Ok(Value::Table(result))
        }
    })
}

/// Returns the table, or nil, a message and the byte offset of the error.
fn decode(lua: &Lua, (text, array_mark): (LuaString, Table)) -> mlua::Result<(Value, Option<String>, Option<usize>)> {
    let bytes = text.as_bytes();
    let parsed = std::str::from_utf8(&bytes)
        .map_err(|error| ParseError {
            message: "the text is not UTF-8; save it as UTF-8".into(),
            offset: error.valid_up_to(),
        })
        .and_then(|text| {
            DeTable::parse(text).map_err(|error| ParseError {
                message: error.message().into(),
                offset: error.span().map_or(0, |span| span.start),
            })
        });
    let converted = match parsed {
        Ok(table) => table_to_lua(lua, table.get_ref(), &array_mark)?,
        Err(error) => Err(error),
    };
    Ok(match converted {
        Ok(table) => (table, None, None),
        Err(error) => (Value::Nil, Some(error.message), Some(error.offset)),
    })
}

/// Converting through JSON reuses its rules for distinguishing arrays from objects.
fn from_json(json: &str) -> Result<String, String> {
    let table: toml::Table = serde_json::from_str(json).map_err(|error| error.to_string())?;
    toml::to_string(&table).map_err(|error| error.to_string())
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("decode", lua.create_function(decode)?)?;
    module.set("from_json", lua.create_function(|_, json: String| Ok(from_json(&json)))?)?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_json_objects_as_tables() {
        assert_eq!(from_json(r#"{"a":{"b":[1,2]}}"#).unwrap(), "[a]\nb = [1, 2]\n");
    }

    #[test]
    fn rejects_null() {
        assert!(from_json(r#"{"a":null}"#).is_err());
    }
}
