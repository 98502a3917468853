//! `panto.kernel.shell`: lists the commands in a line of bash, however deeply they are nested.

use std::time::Duration;

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectTarget, IoRedirect};
use brush_parser::word::{self, Parameter, ParameterExpr, WordPiece, WordPieceWithSource};
use brush_parser::{Parser, ParserOptions};
use mlua::{Lua, Table};
use serde_json::{Value, json};

use crate::forked_call::call_in_child;

/// On some malformed input the parser panics, overflows its stack or allocates without bound.
const CPU_LIMIT: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Command {
    assignments: Vec<String>,
    /// The source text of each word, and its unquoted value unless that depends on an expansion.
    words: Vec<(String, Option<String>)>,
}

#[derive(Default)]
struct Analysis {
    commands: Vec<Command>,
    redirections: Vec<String>,
    /// The value of some word depends on an expansion at run time.
    expands: bool,
    /// Some part failed to parse or evaluates text, so `commands` may be incomplete.
    opaque: bool,
}

impl Analysis {
    fn visit_program(&mut self, source: &str) {
        match Parser::new(source.as_bytes(), &ParserOptions::default()).parse_program() {
            Ok(program) => program.complete_commands.iter().for_each(|list| self.visit_list(list)),
            Err(_) => self.opaque = true,
        }
    }

    fn visit_list(&mut self, list: &ast::CompoundList) {
        let pipelines = list.0.iter().flat_map(|item| item.0.iter());
        pipelines.flat_map(|(_, pipeline)| &pipeline.seq).for_each(|command| self.visit_command(command));
    }

    fn visit_command(&mut self, command: &ast::Command) {
        match command {
            ast::Command::Simple(simple) => self.visit_simple_command(simple),
            ast::Command::Compound(compound, redirects) => self.visit_compound_command(compound, redirects),
            ast::Command::Function(function) => self.visit_compound_command(&function.body.0, &function.body.1),
            ast::Command::ExtendedTest(..) => self.visit_evaluated_text(&command.to_string()),
        }
    }

    fn visit_simple_command(&mut self, simple: &ast::SimpleCommand) {
        let (index, mut command) = (self.commands.len(), Command::default());
        let name = simple.word_or_name.clone().map(Item::Word);
        let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        for item in prefix.chain(&name).chain(simple.suffix.iter().flat_map(|suffix| &suffix.0)) {
            match item {
                Item::AssignmentWord(_, word) if command.words.is_empty() => {
                    self.visit_word(word);
                    command.assignments.push(word.value.clone());
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    command.words.push((word.value.clone(), self.visit_word(word)));
                }
                Item::IoRedirect(redirect) => self.visit_redirect(redirect),
                Item::ProcessSubstitution(_, subshell) => {
                    self.expands = true;
                    self.visit_list(&subshell.list);
                    command.words.push((item.to_string(), None));
                }
            }
        }
        self.commands.insert(index, command);
    }

    fn visit_compound_command(&mut self, compound: &CompoundCommand, redirects: &Option<ast::RedirectList>) {
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.visit_redirect(redirect));
        match compound {
            CompoundCommand::BraceGroup(group) => self.visit_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.visit_list(&subshell.list),
            CompoundCommand::Coprocess(coprocess) => self.visit_command(&coprocess.body),
            CompoundCommand::Arithmetic(arithmetic) => self.visit_evaluated_text(&arithmetic.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                self.opaque = true;
                self.visit_list(&clause.body.list);
            }
            CompoundCommand::ForClause(clause) => {
                self.commands.push(Command { assignments: vec![format!("{}=", clause.variable_name)], words: vec![] });
                clause.values.iter().flatten().for_each(|value| drop(self.visit_word(value)));
                self.visit_list(&clause.body.list);
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.visit_list(&clause.0);
                self.visit_list(&clause.1.list);
            }
            CompoundCommand::IfClause(clause) => {
                let else_branches =
                    clause.elses.iter().flatten().flat_map(|branch| branch.condition.iter().chain([&branch.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(else_branches)
                    .for_each(|list| self.visit_list(list));
            }
            CompoundCommand::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                patterns.chain([&clause.value]).for_each(|word| drop(self.visit_word(word)));
                clause.cases.iter().flat_map(|case| &case.cmd).for_each(|list| self.visit_list(list));
            }
        }
    }

    fn visit_redirect(&mut self, redirect: &IoRedirect) {
        match redirect {
            IoRedirect::HereDocument(_, document) => {
                if document.requires_expansion {
                    self.visit_expandable_text(&document.doc.value);
                }
                return self.redirections.push(format!("<<{}", document.here_end.value));
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => {}
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.visit_list(&subshell.list)
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word))
            | IoRedirect::HereString(_, word)
            | IoRedirect::OutputAndError(word, _) => drop(self.visit_word(word)),
        }
        self.redirections.push(redirect.to_string());
    }

    fn visit_word(&mut self, word: &ast::Word) -> Option<String> {
        let pieces = word::parse(&word.value, &ParserOptions::default());
        self.opaque |= pieces.is_err();
        self.visit_word_pieces(&word.value, &pieces.ok()?)
    }

    /// Visits `text` in which only substitutions are special, such as a here-document.
    fn visit_expandable_text(&mut self, text: &str) {
        match word::parse_heredoc(text, &ParserOptions::default()) {
            Ok(pieces) => drop(self.visit_word_pieces(text, &pieces)),
            Err(_) => self.opaque = true,
        }
    }

    /// Visits an arithmetic or test expression, which can assign variables and execute their values.
    fn visit_evaluated_text(&mut self, text: &str) {
        self.opaque = true;
        self.visit_expandable_text(text);
    }

    fn visit_word_pieces(&mut self, source: &str, pieces: &[WordPieceWithSource]) -> Option<String> {
        let values: Vec<_> = pieces.iter().map(|piece| self.visit_word_piece(source, piece)).collect();
        self.expands |= values.contains(&None);
        values.into_iter().collect()
    }

    fn visit_word_piece(&mut self, source: &str, piece: &WordPieceWithSource) -> Option<String> {
        let source_text = source.get(piece.start_index..piece.end_index).unwrap_or_default();
        match &piece.piece {
            WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => return Some(text.clone()),
            WordPiece::EscapeSequence(escaped) => return escaped.strip_prefix('\\').map(str::to_owned),
            WordPiece::TildeExpansion(_) => return Some(source_text.to_owned()),
            WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                return self.visit_word_pieces(source, inner);
            }
            WordPiece::CommandSubstitution(program) => self.visit_program(program),
            WordPiece::BackquotedCommandSubstitution(program) => {
                // Each level of backquotes removes one level of backslashes.
                self.opaque |= source_text.contains('\\');
                self.visit_program(program);
            }
            WordPiece::AnsiCQuotedText(_) => {}
            WordPiece::ParameterExpansion(ParameterExpr::Parameter {
                parameter: Parameter::Named(_) | Parameter::Positional(_) | Parameter::Special(_),
                indirect: false,
            }) => {}
            WordPiece::ParameterExpansion(_) => self.visit_evaluated_text(source_text.get(2..).unwrap_or_default()),
            WordPiece::ArithmeticExpression(expression) => self.visit_evaluated_text(&expression.value),
        }
        None
    }

    fn to_json(&self) -> Value {
        let word = |(text, value): &(String, Option<String>)| json!({ "text": text, "value": value });
        let command = |command: &Command| {
            let words = Value::from_iter(command.words.iter().map(word));
            json!({ "assignments": command.assignments, "words": words })
        };
        json!({
            "commands": Value::from_iter(self.commands.iter().map(command)),
            "redirections": self.redirections,
            "expands": self.expands,
            "opaque": self.opaque,
        })
    }
}

fn analyze_source(source: &str) -> Analysis {
    let mut analysis = Analysis::default();
    analysis.visit_program(source);
    analysis
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let parse =
        |_: &Lua, source: String| Ok(call_in_child(CPU_LIMIT, || analyze_source(&source).to_json().to_string()));
    lua.create_table_from([("parse", lua.create_function(parse)?)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_programs(source: &str) -> Vec<String> {
        analyze_source(source).commands.iter().filter_map(|command| command.words.first()?.1.clone()).collect()
    }

    #[test]
    fn lists_commands_in_pipelines_substitutions_and_loops() {
        assert_eq!(
            list_programs("a | b && c $(d `e`); while f; do g <(h); done"),
            ["a", "b", "c", "d", "e", "f", "g", "h"]
        );
    }

    #[test]
    fn removes_quotes_from_words() {
        assert_eq!(list_programs(r#"'r'"m" x; \ls"#), ["rm", "ls"]);
    }

    #[test]
    fn separates_leading_assignments_from_arguments() {
        let analysis = analyze_source("A=1 env B=2");
        assert_eq!(analysis.commands[0].assignments, ["A=1"]);
        assert_eq!(analysis.commands[0].words.len(), 2);
    }

    #[test]
    fn has_no_value_for_a_word_with_an_expansion() {
        let analysis = analyze_source("echo $HOME");
        assert_eq!(analysis.commands[0].words[1], ("$HOME".to_owned(), None));
        assert!(analysis.expands && !analysis.opaque);
    }

    #[test]
    fn marks_arithmetic_and_syntax_errors_as_opaque() {
        assert!(analyze_source("echo $((x))").opaque);
        assert!(analyze_source("echo 'unterminated").opaque);
    }

    #[test]
    fn expands_only_unquoted_here_documents() {
        assert_eq!(list_programs("cat <<END\n$(id)\nEND\n"), ["cat", "id"]);
        assert_eq!(list_programs("cat <<'END'\n$(id)\nEND\n"), ["cat"]);
    }
}
