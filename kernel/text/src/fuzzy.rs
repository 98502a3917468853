//! `panto.kernel.fuzzy`: ranks a list of texts against a query.

use std::cmp::Reverse;
use std::sync::Arc;

use mlua::{IntoLua, Lua, LuaString, Table, UserData, UserDataMethods, Value};
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use panto_base::jobs::Job;

/// Batches are shared, so that a search on another thread neither copies nor locks the list.
#[derive(Clone)]
struct List {
    batches: Vec<Arc<[Box<str>]>>,
    is_path_list: bool,
}

struct Match {
    index: usize,
    text: String,
    positions: Vec<u32>,
}

impl IntoLua for Match {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let table = lua.create_table()?;
        table.set("index", self.index)?;
        table.set("text", self.text)?;
        table.set("positions", self.positions)?;
        Ok(Value::Table(table))
    }
}

impl List {
    fn rank(&self, query: &str, limit: usize, should_continue: impl Fn() -> bool) -> (Vec<Match>, usize) {
        let pattern = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart);
        let mut matcher = Matcher::new(if self.is_path_list { Config::DEFAULT.match_paths() } else { Config::DEFAULT });
        let mut buffer = Vec::new();
        let texts = self.batches.iter().take_while(|_| should_continue()).flat_map(|batch| batch.iter());
        let mut ranked = Vec::new();
        for (index, text) in texts.enumerate() {
            if let Some(score) = pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher) {
                ranked.push((Reverse(score), if self.is_path_list { text.len() } else { 0 }, index, text));
            }
        }
        let total = ranked.len();
        if limit < total {
            ranked.select_nth_unstable(limit);
            ranked.truncate(limit);
        }
        ranked.sort_unstable();
        let matches = ranked.into_iter().map(|(_, _, index, text)| {
            let mut positions = Vec::new();
            pattern.indices(Utf32Str::new(text, &mut buffer), &mut matcher, &mut positions);
            positions.sort_unstable();
            positions.dedup();
            positions.iter_mut().for_each(|position| *position += 1);
            Match { index: index + 1, text: text.to_string(), positions }
        });
        (matches.collect(), total)
    }
}

impl UserData for List {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("add", |_, list, texts: Table| {
            let batch = texts.sequence_values::<LuaString>().map(|text| Ok(text?.to_string_lossy().into()));
            list.batches.push(batch.collect::<mlua::Result<_>>()?);
            Ok(())
        });
        methods.add_method("match", |_, list, (query, limit): (LuaString, usize)| {
            Ok(list.rank(&query.to_string_lossy(), limit, || true))
        });
        methods.add_method("search", |lua, list, (query, limit): (LuaString, usize)| {
            let (list, query) = (list.clone(), query.to_string_lossy());
            Job::spawn_blocking(lua, move |sender| {
                sender.blocking_send(list.rank(&query, limit, || !sender.is_closed()));
            })
        });
    }
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set(
        "create_list",
        lua.create_function(|_, is_path_list: bool| Ok(List { batches: Vec::new(), is_path_list }))?,
    )?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_list(texts: &[&str], is_path_list: bool) -> List {
        List { batches: vec![texts.iter().map(|&text| text.into()).collect()], is_path_list }
    }

    #[test]
    fn counts_matches_beyond_the_limit() {
        let (matches, total) = create_list(&["ab", "xyz", "abc", "abd"], false).rank("ab", 2, || true);
        assert_eq!(matches.iter().map(|entry| entry.index).collect::<Vec<_>>(), [1, 3]);
        assert_eq!(total, 3);
    }

    #[test]
    fn prefers_the_shorter_path_in_a_tie() {
        let (matches, _) = create_list(&["main.lua.bak", "main.lua"], true).rank("main", 1, || true);
        assert_eq!(matches[0].text, "main.lua");
    }

    #[test]
    fn reports_one_based_character_positions() {
        let (matches, _) = create_list(&["日本ab"], false).rank("ab", 1, || true);
        assert_eq!(matches[0].positions, [3, 4]);
    }
}
