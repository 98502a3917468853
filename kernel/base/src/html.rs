//! `panto.kernel.html`: a web page as Markdown, converted on a worker thread.

use htmd::HtmlToMarkdown;
use mlua::{Lua, Table};

use crate::jobs::Job;

/// The converter recurses once for each level of the page. Untouched stack costs no memory.
const STACK_PER_TAG: usize = 4096;
const BASE_STACK: usize = 2 << 20;

fn convert_html(html: &str, skipped_tags: &[String]) -> Result<String, String> {
    let converter = || HtmlToMarkdown::builder().skip_tags(skipped_tags.iter().map(String::as_str).collect()).build();
    let stack_size = BASE_STACK + STACK_PER_TAG * html.matches('<').count();
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(stack_size).spawn_scoped(scope, || converter().convert(html));
        let result = thread.map_err(|error| error.to_string())?.join().map_err(|_| "the HTML converter panicked")?;
        result.map_err(|error| error.to_string())
    })
}

fn to_markdown(lua: &Lua, (html, skipped_tags): (String, Vec<String>)) -> mlua::Result<Job> {
    Job::spawn_blocking(lua, move |sender| {
        sender.blocking_send(convert_html(&html, &skipped_tags));
    })
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    lua.create_table_from([("to_markdown", lua.create_function(to_markdown)?)])
}
