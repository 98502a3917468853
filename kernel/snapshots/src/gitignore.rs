//! The ignore rules and attributes that apply in a directory.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use gix_ignore::glob::{Pattern, pattern::Case, wildmatch::Mode};
use mlua::BString;

use crate::files::{compute_digest, read_metadata_file};
use crate::work_tree::WorkTree;

/// Attributes that can make a blob differ from its file while both have one size.
const CONVERSION_ATTRIBUTES: [&[u8]; 3] = [b"filter=", b"ident", b"working-tree-encoding="];

/// A directory's own rules, and those of its ancestors in the same work tree.
pub struct Rules {
    parent: Option<Arc<Rules>>,
    pub work_tree: Arc<WorkTree>,
    /// The length of the directory's path, relative to the snapshot's root and with its trailing slash.
    prefix_length: usize,
    /// Changes when any of the ignore rules do.
    pub digest: u64,
    /// In ascending precedence.
    ignore_texts: Vec<Vec<u8>>,
    ignore_patterns: OnceLock<Vec<Pattern>>,
    conversion_patterns: Vec<Pattern>,
}

/// Returns the patterns in an attributes file that turn on a conversion.
fn parse_conversion_patterns(text: &[u8]) -> Vec<Pattern> {
    let parse_line = |line: &[u8]| {
        let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        let pattern = fields.next().filter(|pattern| !pattern.starts_with(b"#"))?;
        fields.find(|field| CONVERSION_ATTRIBUTES.iter().any(|attribute| field.starts_with(attribute)))?;
        // A macro or a quoted pattern is assumed to match every file, which only costs time.
        let matches_all = pattern.starts_with(b"[attr]") || pattern.starts_with(b"\"");
        Pattern::from_bytes_without_negation(if matches_all { b"*" } else { pattern })
    };
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).split(|byte| *byte == b'\n').filter_map(parse_line).collect()
}

impl Rules {
    /// For the top of a work tree, where the rules of an enclosing one end.
    pub fn for_top(directory: &Path, prefix_length: usize, default_rules: &[BString]) -> Arc<Rules> {
        let work_tree = Arc::new(WorkTree::open(directory, prefix_length));
        let mut ignore_texts: Vec<_> = default_rules.iter().map(|rule| rule.to_vec()).collect();
        ignore_texts.extend(work_tree.excludes_files.iter().map(|path| read_metadata_file(path)));
        let attributes = work_tree.attributes_files.iter().map(|path| read_metadata_file(path)).collect();
        Rules::create(None, work_tree, directory, prefix_length, ignore_texts, attributes)
    }

    /// For a directory that has a `.gitignore` or a `.gitattributes`.
    pub fn for_child(parent: &Arc<Rules>, directory: &Path, prefix_length: usize) -> Arc<Rules> {
        Rules::create(Some(parent.clone()), parent.work_tree.clone(), directory, prefix_length, Vec::new(), Vec::new())
    }

    fn create(
        parent: Option<Arc<Rules>>,
        work_tree: Arc<WorkTree>,
        directory: &Path,
        prefix_length: usize,
        mut ignore_texts: Vec<Vec<u8>>,
        mut attributes_texts: Vec<Vec<u8>>,
    ) -> Arc<Rules> {
        ignore_texts.push(read_metadata_file(&directory.join(".gitignore")));
        attributes_texts.push(read_metadata_file(&directory.join(".gitattributes")));
        let parent_digest = parent.as_ref().map(|parent| parent.digest);
        Arc::new(Rules {
            digest: compute_digest((parent_digest, prefix_length, work_tree.ignore_case, &ignore_texts)),
            conversion_patterns: attributes_texts.iter().flat_map(|text| parse_conversion_patterns(text)).collect(),
            ignore_patterns: OnceLock::new(),
            parent,
            work_tree,
            prefix_length,
            ignore_texts,
        })
    }

    fn find_last_match<'a>(&self, patterns: &'a [Pattern], path: &[u8], is_directory: bool) -> Option<&'a Pattern> {
        let path = &path[self.prefix_length..];
        let name_offset = path.iter().rposition(|byte| *byte == b'/').map(|index| index + 1);
        let case = if self.work_tree.ignore_case { Case::Fold } else { Case::Sensitive };
        patterns.iter().rev().find(|pattern| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(path.into(), name_offset, Some(is_directory), case, mode)
        })
    }

    /// `path` is relative to the snapshot's root.
    pub fn is_ignored(&self, path: &[u8], is_directory: bool) -> bool {
        let patterns = self.ignore_patterns.get_or_init(|| {
            let lines = self.ignore_texts.iter().flat_map(|text| gix_ignore::parse(text, false));
            lines.map(|(pattern, _, _)| pattern).collect()
        });
        match self.find_last_match(patterns, path, is_directory) {
            Some(pattern) => !pattern.is_negative(),
            None => self.parent.as_ref().is_some_and(|parent| parent.is_ignored(path, is_directory)),
        }
    }

    /// Whether a filter or an encoding may apply to the file at `path`.
    pub fn may_convert(&self, path: &[u8]) -> bool {
        self.find_last_match(&self.conversion_patterns, path, false).is_some()
            || self.parent.as_ref().is_some_and(|parent| parent.may_convert(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the rules of `sub/`, for the given contents of `.gitignore` and `sub/.gitignore`.
    fn create_rules(top_text: &str, child_text: &str) -> Arc<Rules> {
        panto_packages::initialize_libgit2();
        let root = tempfile::tempdir().unwrap();
        let child = root.path().join("sub");
        std::fs::create_dir(&child).unwrap();
        std::fs::write(root.path().join(".gitignore"), top_text).unwrap();
        std::fs::write(child.join(".gitignore"), child_text).unwrap();
        Rules::for_child(&Rules::for_top(root.path(), 0, &[]), &child, "sub/".len())
    }

    #[test]
    fn lets_a_nested_negation_override_its_parent() {
        let rules = create_rules("*.aaa\n", "!keep.aaa\n");
        assert!(rules.is_ignored(b"sub/other.aaa", false));
        assert!(!rules.is_ignored(b"sub/keep.aaa", false));
    }

    #[test]
    fn anchors_a_pattern_to_the_directory_of_its_file() {
        let rules = create_rules("/top\n", "/nested\n");
        assert!(rules.is_ignored(b"sub/nested", false));
        assert!(!rules.is_ignored(b"sub/top", false));
    }

    #[test]
    fn matches_only_directories_with_a_trailing_slash() {
        let rules = create_rules("generated/\n", "");
        assert!(rules.is_ignored(b"sub/generated", true));
        assert!(!rules.is_ignored(b"sub/generated", false));
    }

    #[test]
    fn selects_only_attributes_that_convert_content() {
        let patterns = parse_conversion_patterns(b"# *.a filter=x\n*.b text\n*.c filter=lfs\n");
        assert_eq!(patterns.iter().map(Pattern::to_string).collect::<Vec<_>>(), ["*.c"]);
    }
}
