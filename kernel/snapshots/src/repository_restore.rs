//! Brings back a repository that was deleted, damaged or replaced. No valid file is deleted or overwritten.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::diff_apply::{resolve_path, write_entry};
use crate::error::{Error, Result};
use crate::files::read_metadata_file;
use crate::objects::{Reader, hash_file};
use crate::repository::Backup;
use crate::repository_check::{SavedFile, State, check_repository, has_valid_head, list_saved_files};
use crate::tree::{DIRECTORY, FILE};
use crate::work_tree::open_repository;

fn restore_file(reader: &Reader, git_directory: &Path, file: &SavedFile) -> Result<()> {
    let (path, _) = resolve_path(git_directory, &file.path)?;
    let permissions = Permissions::from_mode(file.entry.mode);
    if file.entry.kind() == DIRECTORY {
        fs::create_dir(&path)?;
        return Ok(fs::set_permissions(path, Permissions::from_mode(file.entry.mode | 0o700))?);
    }
    let Some(link_path) = &file.link_path else { return write_entry(reader, &path, file.entry, None) };
    // A copy keeps the store independent of the restored file. Git removes stale files with this prefix.
    let temporary_path = path.with_file_name(format!("tmp_panto_{}", std::process::id()));
    _ = fs::remove_file(&temporary_path);
    fs::copy(link_path, &temporary_path).inspect_err(|_| _ = fs::remove_file(&temporary_path))?;
    fs::set_permissions(&temporary_path, permissions)?;
    Ok(fs::rename(temporary_path, path)?)
}

/// Restores the files that are missing or corrupt, so that work since the snapshot survives.
fn repair_in_place(reader: &Reader, git_directory: &Path, files: &[SavedFile]) -> Result<()> {
    // A loose reference would override the newer value that `git pack-refs` has written since the snapshot.
    let packed_path = git_directory.join("packed-refs");
    let packed_id = hash_file(&packed_path, FILE).ok();
    let is_unchanged =
        files.iter().any(|file| file.path == Path::new("packed-refs") && Some(file.entry.id) == packed_id);
    let packed_references = if is_unchanged { Vec::new() } else { read_metadata_file(&packed_path) };
    let is_packed = |file: &SavedFile| {
        let mut tokens = packed_references.split(u8::is_ascii_whitespace);
        file.path.starts_with("refs") && tokens.any(|token| token == file.path.as_os_str().as_bytes())
    };
    for file in files {
        let is_missing = git_directory.join(&file.path).symlink_metadata().is_err();
        if is_missing && !is_packed(file) || file.is_corrupt(git_directory) {
            restore_file(reader, git_directory, file)?;
        }
    }
    Ok(())
}

/// Builds the repository beside `git_path` and renames it. What was at `git_path` is moved into it.
fn rebuild(reader: &Reader, git_path: &Path, backup: &Backup, files: &[SavedFile]) -> Result<()> {
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let existing = git_path.symlink_metadata().ok();
    let replaced_name = format!("panto-replaced-{seconds}-{}", existing.as_ref().map_or(0, MetadataExt::ino));
    if backup.contents.kind() != DIRECTORY {
        if existing.is_some_and(|metadata| metadata.is_dir()) {
            fs::rename(git_path, git_path.with_extension(replaced_name))?;
        }
        return write_entry(reader, git_path, backup.contents, None);
    }
    let staging = tempfile::Builder::new().prefix(".panto-restore-").tempdir_in(git_path.with_file_name(""))?;
    let staging_path = staging.path().canonicalize()?;
    files.iter().try_for_each(|file| restore_file(reader, &staging_path, file))?;
    fs::set_permissions(&staging_path, Permissions::from_mode(backup.contents.mode | 0o700))?;
    _ = staging.keep();
    if existing.is_some() {
        fs::rename(git_path, staging_path.join(replaced_name))?;
    }
    Ok(fs::rename(staging_path, git_path)?)
}

/// Returns the state in which it found the repository.
pub fn restore_repository(reader: &Reader, root: &Path, backup: &Backup) -> Result<State> {
    let (git_path, _) = resolve_path(&root.canonicalize()?, &backup.path)?;
    let files = list_saved_files(reader, backup)?;
    let state = check_repository(&git_path, backup, &files);
    match state {
        State::Intact => return Ok(state),
        State::Missing | State::Replaced => rebuild(reader, &git_path, backup, &files)?,
        State::Damaged => {
            let is_repaired = repair_in_place(reader, &git_path, &files).is_ok()
                && open_repository(&git_path).is_some_and(|repository| has_valid_head(&repository, &backup.summary));
            if !is_repaired && backup.summary.is_valid {
                rebuild(reader, &git_path, backup, &files)?;
            }
        }
    }
    if check_repository(&git_path, backup, &files) != State::Intact {
        let message = format!(
            "{} is still damaged, because the snapshot lacks some of its objects; run `git fsck`",
            git_path.display()
        );
        return Err(Error::new("missing_object", message));
    }
    Ok(state)
}
