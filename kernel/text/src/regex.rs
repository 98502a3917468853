//! `panto.kernel.regex`: linear-time search of a byte string for any of several patterns or literals.

use std::cell::OnceCell;

use mlua::{BString, Error, Lua, LuaString, Table, UserData, UserDataMethods};
use regex_automata::meta::{Config, Regex};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::syntax;
use regex_automata::{Input, MatchKind, Span};

/// Converts the 1-based inclusive range `first..=last` to a span within `length` bytes.
fn to_span(first: Option<usize>, last: Option<usize>, length: usize) -> Span {
    let end = last.unwrap_or(length).min(length);
    Span { start: (first.unwrap_or(1).max(1) - 1).min(end), end }
}

struct LiteralSet(Prefilter);

impl UserData for LiteralSet {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("find", |_, set, (text, first, last): (LuaString, Option<usize>, Option<usize>)| {
            let text = text.as_bytes();
            let span = set.0.find(&text, to_span(first, last, text.len()));
            Ok(span.map(|span| (span.start + 1, span.end)).unzip())
        });
    }
}

struct PatternSet {
    patterns: Vec<String>,
    prefixes: Prefilter,
    regex: OnceCell<mlua::Result<Regex>>,
}

impl PatternSet {
    fn compile(&self) -> mlua::Result<Regex> {
        Regex::builder()
            .syntax(syntax::Config::new().unicode(false).utf8(false).multi_line(true).crlf(true))
            .configure(Config::new().utf8_empty(false).prefilter(Some(self.prefixes.clone())))
            .build_many(&self.patterns)
            .map_err(|error| error.syntax_error().map_or_else(|| Error::runtime(&error), Error::runtime))
    }
}

impl UserData for PatternSet {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("find", |_, set, (text, first, last): (LuaString, Option<usize>, Option<usize>)| {
            let text = text.as_bytes();
            let span = to_span(first, last, text.len());
            let Some(prefix) = set.prefixes.find(&text, span) else { return Ok((None, None, None)) };
            let regex = set.regex.get_or_init(|| set.compile()).as_ref().map_err(Error::clone)?;
            Ok(match regex.search(&Input::new(&*text).range(prefix.start..span.end)) {
                Some(hit) => (Some(hit.start() + 1), Some(hit.end()), Some(hit.pattern().as_usize() + 1)),
                None => (None, None, None),
            })
        });
    }
}

fn create_prefilter(literals: &[BString]) -> mlua::Result<Prefilter> {
    Prefilter::new(MatchKind::LeftmostFirst, literals)
        .ok_or_else(|| Error::runtime("literals must be a non-empty list of non-empty strings"))
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set(
        "create_literal_set",
        lua.create_function(|_, literals: Vec<BString>| create_prefilter(&literals).map(LiteralSet))?,
    )?;
    module.set(
        "create_pattern_set",
        lua.create_function(|_, (patterns, prefixes): (Vec<String>, Vec<BString>)| {
            Ok(PatternSet { patterns, prefixes: create_prefilter(&prefixes)?, regex: OnceCell::new() })
        })?,
    )?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clamps_a_range_to_the_text() {
        assert_eq!(to_span(None, None, 5), Span { start: 0, end: 5 });
        assert_eq!(to_span(Some(2), Some(9), 5), Span { start: 1, end: 5 });
        assert_eq!(to_span(Some(9), Some(3), 5), Span { start: 3, end: 3 });
    }
}
