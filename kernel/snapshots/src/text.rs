//! Line-based differences and merges.

use git2::{MergeFileInput, Patch};

use crate::error::{Error, Result};

/// Returns the hunks of a unified diff.
pub fn diff_texts(old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let patch = Patch::from_buffers(old, None, new, None, None)?.to_buf()?;
    let start = patch.windows(3).position(|window| window == b"\n@@").map_or(patch.len(), |index| index + 1);
    Ok(patch[start..].to_vec())
}

/// Merges the changes from `base` to `ours` and to `theirs`.
pub fn merge_texts(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Vec<u8>> {
    let texts = [base, ours, theirs];
    if texts.iter().any(|text| text.contains(&0)) {
        return Err(Error::new("conflict", "a binary file cannot be merged"));
    }
    let [base, ours, theirs] = texts.map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text);
        input
    });
    let result = git2::merge_file(&base, &ours, &theirs, None)?;
    if !result.is_automergeable() {
        return Err(Error::new("conflict", "both versions changed the same lines"));
    }
    Ok(result.content().to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn returns_hunks_without_a_file_header() {
        panto_packages::initialize_libgit2();
        assert_eq!(diff_texts(b"a\n", b"b\n").unwrap(), b"@@ -1 +1 @@\n-a\n+b\n");
    }

    #[test]
    fn merges_changes_to_different_lines() {
        panto_packages::initialize_libgit2();
        assert_eq!(merge_texts(b"a\nb\nc\n", b"A\nb\nc\n", b"a\nb\nC\n").unwrap(), b"A\nb\nC\n");
    }

    #[test]
    fn reports_a_conflict_for_changes_to_the_same_line() {
        panto_packages::initialize_libgit2();
        assert_eq!(merge_texts(b"a\n", b"b\n", b"c\n").unwrap_err().code, "conflict");
    }
}
