//! `panto.kernel.markdown`: CommonMark with GitHub's tables, task lists and strikethrough, as events.

use mlua::{IntoLua, Lua, LuaString, Table, Value};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag};

fn get_alignment_name(alignment: &Alignment) -> &'static str {
    match alignment {
        Alignment::None | Alignment::Left => "left",
        Alignment::Center => "center",
        Alignment::Right => "right",
    }
}

fn convert_event(lua: &Lua, event: Event) -> mlua::Result<(&'static str, Value)> {
    let none = Value::Boolean(false);
    Ok(match event {
        Event::Start(Tag::Paragraph) => ("paragraph", none),
        Event::Start(Tag::Heading { level, .. }) => ("heading", Value::Integer(level as i64)),
        Event::Start(Tag::BlockQuote(_)) => ("quote", none),
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => ("code_block", info.into_lua(lua)?),
        Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => ("code_block", none),
        Event::Start(Tag::HtmlBlock) => ("html_block", none),
        Event::Start(Tag::List(first)) => ("list", first.map_or(none, |number| Value::Integer(number as i64))),
        Event::Start(Tag::Item) => ("item", none),
        Event::Start(Tag::Table(columns)) => {
            ("table", Value::Table(lua.create_sequence_from(columns.iter().map(get_alignment_name))?))
        }
        Event::Start(Tag::TableHead | Tag::TableRow) => ("row", none),
        Event::Start(Tag::TableCell) => ("cell", none),
        Event::Start(Tag::Emphasis) => ("emphasis", none),
        Event::Start(Tag::Strong) => ("strong", none),
        Event::Start(Tag::Strikethrough) => ("strikethrough", none),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => ("link", dest_url.into_lua(lua)?),
        Event::End(_) => ("end", none),
        Event::Text(text) => ("text", text.into_lua(lua)?),
        Event::Code(text) => ("code", text.into_lua(lua)?),
        Event::Html(text) | Event::InlineHtml(text) => ("html", text.into_lua(lua)?),
        Event::SoftBreak | Event::HardBreak => ("break", none),
        Event::Rule => ("rule", none),
        Event::TaskListMarker(done) => ("task", Value::Boolean(done)),
        other => unreachable!("{other:?} needs an option that is off"),
    })
}

fn parse(lua: &Lua, source: LuaString) -> mlua::Result<(Table, Option<usize>)> {
    let source = source.to_str()?;
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let parser = Parser::new_ext(&source, options);
    let definition = parser.reference_definitions().iter().map(|(_, definition)| definition.span.start + 1).min();
    let parsed: Vec<_> = parser.into_offset_iter().collect();
    let events = lua.create_table_with_capacity(parsed.len() * 4, 0)?;
    for (event, range) in parsed {
        let (kind, value) = convert_event(lua, event)?;
        events.raw_push(kind)?;
        events.raw_push(value)?;
        events.raw_push(range.start + 1)?;
        events.raw_push(range.end)?;
    }
    Ok((events, definition))
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("parse", lua.create_function(parse)?)?;
    Ok(module)
}
