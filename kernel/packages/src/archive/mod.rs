//! `panto.kernel.archive`: reads tar, gzipped tar and zip files, and writes zip files.

mod extract;
mod read;

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use mlua::{Lua, LuaString, Table};
use panto_base::jobs::Job;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use extract::{Extractor, Limits};

fn extract_archive(lua: &Lua, (file, directory, limits): (PathBuf, PathBuf, Table)) -> mlua::Result<Job> {
    let limits = Limits { bytes: limits.get("bytes")?, entries: limits.get("entries")?, depth: limits.get("depth")? };
    crate::spawn_job(lua, move |sender| {
        let result =
            Extractor::new(&directory, limits, sender).and_then(|extractor| read::read_archive(&file, extractor));
        result.map(|()| true).map_err(|error| error.to_string())
    })
}

fn write_zip(file: &Path, directory: &Path, names: &[String]) -> io::Result<()> {
    let mut zip = ZipWriter::new(File::create(file)?);
    for name in names {
        let mut source = File::open(directory.join(name))?;
        let metadata = source.metadata()?;
        let options = SimpleFileOptions::default().unix_permissions(metadata.permissions().mode());
        if metadata.is_dir() {
            zip.add_directory(name, options)?;
        } else {
            zip.start_file(name, options)?;
            io::copy(&mut source, &mut zip)?;
        }
    }
    zip.finish()?;
    Ok(())
}

fn create_zip(lua: &Lua, (file, directory, names): (PathBuf, PathBuf, Vec<String>)) -> mlua::Result<Job> {
    crate::spawn_job(lua, move |_| {
        write_zip(&file, &directory, &names).map(|()| true).map_err(|error| error.to_string())
    })
}

fn compute_md5(_: &Lua, data: LuaString) -> mlua::Result<String> {
    Ok(Md5::digest(data.as_bytes()).iter().map(|byte| format!("{byte:02x}")).collect())
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("extract", lua.create_function(extract_archive)?)?;
    module.set("create_zip", lua.create_function(create_zip)?)?;
    module.set("compute_md5", lua.create_function(compute_md5)?)?;
    Ok(module)
}
