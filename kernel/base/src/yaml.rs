//! `panto.kernel.yaml`: one YAML document as Lua values.

use mlua::{Lua, Table, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

const MAX_DEPTH: usize = 64;

/// Aliases can make a small text expand without limit, and deep nesting overflows the loader's stack.
fn validate_structure(text: &str) -> Result<(), String> {
    let (mut parser, mut depth) = (Parser::new_from_str(text), 0);
    loop {
        match parser.next_token().map_err(|error| error.to_string())?.0 {
            Event::StreamEnd => return Ok(()),
            Event::Alias(_) => return Err("aliases are not supported".into()),
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return Err(format!("the document is nested more than {MAX_DEPTH} levels deep"));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            _ => {}
        }
    }
}

fn value_to_lua(lua: &Lua, yaml: &Yaml) -> mlua::Result<Value> {
    Ok(match yaml {
        Yaml::String(text) => Value::String(lua.create_string(text)?),
        Yaml::Integer(number) => Value::Integer(*number),
        Yaml::Real(_) => yaml.as_f64().map_or(Value::Nil, Value::Number),
        Yaml::Boolean(flag) => Value::Boolean(*flag),
        Yaml::Array(items) => {
            let items = items.iter().map(|item| value_to_lua(lua, item)).collect::<mlua::Result<Vec<_>>>()?;
            Value::Table(lua.create_sequence_from(items)?)
        }
        Yaml::Hash(fields) => {
            let table = lua.create_table()?;
            for (name, value) in fields.iter().filter_map(|(name, value)| Some((name.as_str()?, value))) {
                table.raw_set(name, value_to_lua(lua, value)?)?;
            }
            Value::Table(table)
        }
        _ => Value::Nil,
    })
}

fn decode(lua: &Lua, text: String) -> mlua::Result<Result<Value, String>> {
    match validate_structure(&text).and_then(|()| YamlLoader::load_from_str(&text).map_err(|error| error.to_string())) {
        Ok(documents) => value_to_lua(lua, documents.first().unwrap_or(&Yaml::Null)).map(Ok),
        Err(message) => Ok(Err(message)),
    }
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    lua.create_table_from([("decode", lua.create_function(decode)?)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_aliases() {
        assert!(validate_structure("a: &x 1\nb: *x").unwrap_err().contains("aliases"));
    }

    #[test]
    fn limits_nesting_depth() {
        let nest_lists = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(validate_structure(&nest_lists(MAX_DEPTH)).is_ok());
        assert!(validate_structure(&nest_lists(MAX_DEPTH + 1)).is_err());
    }
}
