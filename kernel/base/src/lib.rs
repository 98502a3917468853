//! Primitives that every run needs, and the base of the other primitive crates.

mod bytes;
mod files;
mod html;
pub mod http;
pub mod jobs;
mod json;
pub mod process;
mod system;
mod toml;
mod yaml;

use std::error::Error;

/// A primitive: its name under `panto.kernel`, and the function that creates its table on first use.
pub type Module = (&'static str, fn(&mlua::Lua) -> mlua::Result<mlua::Table>);

pub const MODULES: &[Module] = &[
    ("bytes", bytes::open_module),
    ("files", files::open_module),
    ("html", html::open_module),
    ("http", http::open_module),
    ("jobs", jobs::open_module),
    ("json", json::open_module),
    ("process", process::open_module),
    ("system", system::open_module),
    ("toml", toml::open_module),
    ("yaml", yaml::open_module),
];

/// Returns the message of the innermost cause, which is the one that a user can act on.
pub fn format_root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), format_root_cause)
}
