//! `panto.kernel.diff`: the differences between two texts, by lines or by words.

use std::time::{Duration, Instant};

use mlua::{Lua, LuaString, Table};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};
use unicode_segmentation::UnicodeSegmentation;

/// Returns the `tokens` of a text, and the byte offset of each token and of the end.
fn collect_with_offsets<'a>(tokens: impl Iterator<Item = &'a str>) -> (Vec<&'a str>, Vec<usize>) {
    let tokens: Vec<_> = tokens.collect();
    let mut offsets = vec![0];
    for token in &tokens {
        offsets.push(offsets[offsets.len() - 1] + token.len());
    }
    (tokens, offsets)
}

fn compute_changes<'a, I: Iterator<Item = &'a str>>(lua: &Lua, old: I, new: I, timeout_ms: u64) -> mlua::Result<Table> {
    let ((old, old_offsets), (new, new_offsets)) = (collect_with_offsets(old), collect_with_offsets(new));
    let deadline = Instant::now() + Duration::from_millis(timeout_ms);
    let changes = lua.create_table()?;
    for operation in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
        let (tag, removed, added) = operation.as_tag_tuple();
        if tag != DiffTag::Equal {
            let create_range = |range: std::ops::Range<usize>, offsets: &[usize]| {
                let (start, stop) = (offsets[range.start] + 1, offsets[range.end]);
                lua.create_table_from([
                    ("index", range.start + 1),
                    ("count", range.len()),
                    ("start", start),
                    ("stop", stop),
                ])
            };
            changes.raw_push(lua.create_table_from([
                ("old", create_range(removed, &old_offsets)?),
                ("new", create_range(added, &new_offsets)?),
            ])?)?;
        }
    }
    Ok(changes)
}

fn diff_lines(lua: &Lua, (old, new, timeout_ms): (LuaString, LuaString, u64)) -> mlua::Result<Table> {
    compute_changes(lua, old.to_str()?.split_inclusive('\n'), new.to_str()?.split_inclusive('\n'), timeout_ms)
}

/// Unicode treats `a.b` and `a:b` as one word, which suits prose; in code they are two.
fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(['.', ':', ',']).flat_map(str::split_word_bounds)
}

fn diff_words(lua: &Lua, (old, new, timeout_ms): (LuaString, LuaString, u64)) -> mlua::Result<Table> {
    let (old, new) = (old.to_str()?, new.to_str()?);
    compute_changes(lua, split_words(&old), split_words(&new), timeout_ms)
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("diff_lines", lua.create_function(diff_lines)?)?;
    module.set("diff_words", lua.create_function(diff_words)?)?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_words_at_code_punctuation() {
        assert_eq!(split_words("a.b:c d").collect::<Vec<_>>(), ["a", ".", "b", ":", "c", " ", "d"]);
    }

    #[test]
    fn reports_a_changed_line_with_one_based_byte_offsets() -> mlua::Result<()> {
        let lua = Lua::new();
        let changes = diff_lines(&lua, (lua.create_string("é\nb\nc\n")?, lua.create_string("é\nxy\nz\nc\n")?, 60_000))?;
        assert_eq!(changes.raw_len(), 1);
        for (side, expected) in [("old", [2, 1, 4, 5]), ("new", [2, 2, 4, 8])] {
            let range: Table = changes.get::<Table>(1)?.get(side)?;
            assert_eq!(["index", "count", "start", "stop"].map(|key| range.get::<usize>(key).unwrap()), expected);
        }
        Ok(())
    }
}
