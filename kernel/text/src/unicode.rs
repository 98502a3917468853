//! `panto.kernel.unicode`: display width, grapheme clusters and line-break opportunities.

use mlua::{Lua, LuaString, Table};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Clusters are truncated at this size, so a call costs the same anywhere in a long text.
const MAX_CLUSTER_BYTES: usize = 256;

/// Returns the size in bytes and the width of the first cluster of `text`.
fn measure_first_cluster(text: &[u8]) -> Option<(usize, usize)> {
    if let [b' '..=b'~'] | [b' '..=b'~', 0..0x80, ..] = text {
        return Some((1, 1));
    }
    let valid = text[..text.len().min(MAX_CLUSTER_BYTES)].utf8_chunks().next()?.valid();
    Some(valid.graphemes(true).next().map_or((1, 1), |cluster| (cluster.len(), cluster.width())))
}

fn get_last_cluster_size(text: &[u8]) -> usize {
    let chunk = text[text.len().saturating_sub(MAX_CLUSTER_BYTES)..].utf8_chunks().last();
    chunk.map_or(0, |chunk| match chunk.invalid() {
        [] => chunk.valid().graphemes(true).next_back().map_or(0, str::len),
        _ => 1,
    })
}

/// Returns the size in bytes and the width of the longest prefix of `text` that fits in `columns`.
fn fit_columns(text: &[u8], columns: usize) -> (usize, usize) {
    let (mut size, mut width) = (0, 0);
    while let Some((bytes, cells)) = measure_first_cluster(&text[size..]).filter(|(_, cells)| width + cells <= columns)
    {
        (size, width) = (size + bytes, width + cells);
    }
    (size, width)
}

fn find_last_break(text: &str, size: usize) -> Option<usize> {
    unicode_linebreak::linebreaks(text).map(|(offset, _)| offset).take_while(|&offset| offset <= size).last()
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set(
        "measure_width",
        lua.create_function(|_, text: LuaString| Ok(fit_columns(&text.as_bytes(), usize::MAX).1))?,
    )?;
    module.set(
        "fit_columns",
        lua.create_function(|_, (text, columns, from): (LuaString, i64, Option<usize>)| {
            let offset = from.unwrap_or(1).saturating_sub(1);
            let (size, width) = fit_columns(text.as_bytes().get(offset..).unwrap_or_default(), columns.max(0) as usize);
            Ok((offset + size, width))
        })?,
    )?;
    module.set(
        "find_next_boundary",
        lua.create_function(|_, (text, offset): (LuaString, usize)| {
            let text = text.as_bytes();
            let cluster = text.get(offset..).and_then(measure_first_cluster);
            Ok(cluster.map_or((text.len(), 0), |(size, width)| (offset + size, width)))
        })?,
    )?;
    module.set(
        "find_previous_boundary",
        lua.create_function(|_, (text, offset): (LuaString, usize)| {
            let text = text.as_bytes();
            let before = &text[..offset.min(text.len())];
            Ok(before.len() - get_last_cluster_size(before))
        })?,
    )?;
    module.set(
        "find_last_break",
        lua.create_function(|_, (text, size): (String, usize)| Ok(find_last_break(&text, size)))?,
    )?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn does_not_split_a_wide_character() {
        assert_eq!(fit_columns("a日本".as_bytes(), 4), (4, 3));
    }

    #[test]
    fn includes_combining_marks_in_a_cluster() {
        assert_eq!(measure_first_cluster("e\u{301}x".as_bytes()), Some((3, 1)));
        assert_eq!(get_last_cluster_size("xe\u{301}".as_bytes()), 3);
    }

    #[test]
    fn counts_an_invalid_byte_as_one_column() {
        assert_eq!(fit_columns(b"\xff\xfea", 9), (3, 3));
    }

    #[test]
    fn finds_the_last_line_break_opportunity_within_a_size() {
        assert_eq!(find_last_break("one two three", 10), Some(8));
        assert_eq!(find_last_break("unbroken", 4), None);
    }
}
