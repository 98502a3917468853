//! Primitives for rendering and searching text.

mod diff;
mod fuzzy;
mod highlight;
mod line_editor;
mod markdown;
mod regex;
mod search;
mod unicode;
mod walk;

pub const MODULES: &[panto_base::Module] = &[
    ("diff", diff::open_module),
    ("fuzzy", fuzzy::open_module),
    ("highlight", highlight::open_module),
    ("line_editor", line_editor::open_module),
    ("markdown", markdown::open_module),
    ("regex", regex::open_module),
    ("search", search::open_module),
    ("unicode", unicode::open_module),
    ("walk", walk::open_module),
];
