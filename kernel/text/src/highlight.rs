//! `panto.kernel.highlight`: classifies the text of source code, one line at a time.

use std::sync::LazyLock;

use mlua::{ExternalResult, Lua, Table, UserData, UserDataMethods};
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// A grammar is unpacked, and each of its patterns compiled, only when a line needs it.
static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

#[derive(Clone)]
struct Highlighter {
    parser: ParseState,
    stack: ScopeStack,
    scopes: std::rc::Rc<[Scope]>,
}

impl Highlighter {
    /// Returns the 1-based index of the first of `scopes` that matches the innermost matching scope, or 0.
    fn get_class(&self) -> usize {
        let find_index = |scope: &Scope| self.scopes.iter().position(|requested| requested.is_prefix_of(*scope));
        self.stack.scopes.iter().rev().find_map(find_index).map_or(0, |index| index + 1)
    }

    fn highlight_line(&mut self, line: &str) -> Result<Vec<usize>, syntect::Error> {
        let mut spans: Vec<usize> = Vec::new();
        let mut extend = |stop: usize, class: usize| match spans.as_mut_slice() {
            [.., last, _] if *last == stop => {}
            [.., last, last_class] if *last_class == class => *last = stop,
            _ if stop > 0 => spans.extend([stop, class]),
            _ => {}
        };
        for (offset, change) in self.parser.parse_line(&format!("{line}\n"), &GRAMMARS)? {
            extend(offset.min(line.len()), self.get_class());
            self.stack.apply(&change)?;
        }
        extend(line.len(), self.get_class());
        Ok(spans)
    }
}

impl UserData for Highlighter {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("highlight_line", |_, this, line: String| {
            Ok(this.highlight_line(&line).map_err(|error| error.to_string()))
        });
        methods.add_method("copy", |_, this, ()| Ok(this.clone()));
    }
}

fn create_highlighter(_: &Lua, (language, scopes): (String, Vec<String>)) -> mlua::Result<Option<Highlighter>> {
    let scopes = scopes.iter().map(|scope| Scope::new(scope)).collect::<Result<_, _>>().into_lua_err()?;
    let grammar = GRAMMARS.find_syntax_by_token(&language);
    Ok(grammar.map(|grammar| Highlighter { parser: ParseState::new(grammar), stack: ScopeStack::new(), scopes }))
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("new", lua.create_function(create_highlighter)?)?;
    Ok(module)
}
