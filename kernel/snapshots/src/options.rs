//! The options of a snapshot, as `panto.kernel.SnapshotOptions` describes them.

use foldhash::HashSet;
use mlua::{BString, Table};
use regex_automata::{meta::Regex, util::syntax};

use crate::error::{Error, Result};
use crate::tree::{DIRECTORY, FILE, Id, Reason, SYMLINK, parse_id};

#[derive(Clone, Copy)]
pub struct Budget {
    pub max_file_bytes: u64,
    pub max_bytes: u64,
    pub max_files: u64,
}

pub struct Options {
    pub name: Option<String>,
    pub base: Option<Id>,
    pub skip: Vec<BString>,
    pub ignore: Vec<BString>,
    pub build_directories: Vec<BString>,
    pub build_markers: Vec<BString>,
    withhold: Vec<BString>,
    withhold_regexes: Vec<String>,
    pub budget: Budget,
    pub ignored_budget: Budget,
    pub max_depth: usize,
    pub recursive: bool,
}

impl Options {
    pub fn from_table(table: &Table) -> mlua::Result<Options> {
        let get_list = |key| table.get::<Option<Vec<BString>>>(key).map(Option::unwrap_or_default);
        let get_limit = |key| table.get::<Option<u64>>(key).map(|limit| limit.unwrap_or(u64::MAX));
        Ok(Options {
            name: table.get("name")?,
            base: table.get::<Option<BString>>("base")?.and_then(|hex| parse_id(&hex).ok()),
            skip: get_list("skip")?,
            ignore: get_list("ignore")?,
            build_directories: get_list("build_directories")?,
            build_markers: get_list("build_markers")?,
            withhold: get_list("withhold")?,
            withhold_regexes: table.get::<Option<_>>("withhold_regexes")?.unwrap_or_default(),
            budget: Budget {
                max_file_bytes: get_limit("max_file_bytes")?,
                max_bytes: get_limit("max_bytes")?,
                max_files: get_limit("max_files")?,
            },
            ignored_budget: Budget {
                max_file_bytes: get_limit("max_ignored_file_bytes")?,
                max_bytes: get_limit("max_ignored_bytes")?,
                max_files: get_limit("max_ignored_files")?,
            },
            max_depth: get_limit("max_depth")? as usize,
            recursive: table.get("recursive")?,
        })
    }

    /// Returns why an entry of this `kind` and `size` is omitted, if it is.
    pub fn check_file(&self, kind: u32, size: u64) -> Option<Reason> {
        match kind {
            FILE => (size > self.budget.max_file_bytes).then_some(Reason::Large),
            DIRECTORY | SYMLINK => None,
            _ => Some(Reason::Special),
        }
    }
}

pub fn contains_name(names: &[BString], name: &[u8]) -> bool {
    names.iter().any(|candidate| candidate == name)
}

/// The paths that no snapshot may hold.
pub struct WithheldPaths<'a> {
    paths: HashSet<&'a [u8]>,
    regex: Option<Regex>,
}

impl<'a> WithheldPaths<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let mut regex = None;
        if !options.withhold_regexes.is_empty() {
            let syntax = syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true);
            let compiled = Regex::builder().syntax(syntax).build_many(&options.withhold_regexes);
            regex = Some(compiled.map_err(|error| Error::new("invalid_argument", error))?);
        }
        Ok(WithheldPaths { paths: options.withhold.iter().map(|path| path.as_slice()).collect(), regex })
    }

    pub fn contains(&self, absolute_path: &[u8]) -> bool {
        self.paths.contains(absolute_path) || self.regex.as_ref().is_some_and(|regex| regex.is_match(absolute_path))
    }
}
