//! Writes the assets as Rust source: one blob of contents, one of bytecode and a sorted index.

use std::fmt::Write;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use flate2::{Compression, read::DeflateEncoder};
use mlua::Lua;
use sha2::{Digest, Sha256};

use crate::assets::Assets;

fn append_bytes(blob: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    blob.extend_from_slice(bytes);
    blob.len() - bytes.len()..blob.len()
}

/// Returns bytecode with line numbers for panto's own Lua, and no bytes for other files.
fn compile_asset(lua: &Lua, name: &str, source: &[u8]) -> Vec<u8> {
    let is_panto_source = name.starts_with("lua/") || name.starts_with("runtime-tree/agent/");
    if !is_panto_source || !name.ends_with(".lua") || source.starts_with(b"---@meta") {
        return Vec::new();
    }
    match lua.load(source).set_name(format!("@{name}")).into_function() {
        Ok(chunk) => crate::bytecode::strip_variable_names(&chunk.dump(false)),
        Err(error) => {
            eprintln!("{error}");
            std::process::exit(1)
        }
    }
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut deflated = Vec::new();
    DeflateEncoder::new(bytes, Compression::default()).read_to_end(&mut deflated).unwrap();
    deflated
}

pub fn write_assets(assets: &Assets, output_directory: &Path) {
    let lua = Lua::new();
    // Two blobs, so that a start pages in bytecode alone.
    let (mut contents, mut bytecode) = (Vec::new(), Vec::new());
    let mut index = String::new();
    for (name, path) in assets {
        let bytes = fs::read(path).unwrap();
        // Every start compares the runtime tree's files with the staged ones; the rest are read rarely.
        let deflated = !name.starts_with("runtime-tree/");
        let content = append_bytes(&mut contents, &if deflated { deflate(&bytes) } else { bytes.clone() });
        let code = append_bytes(&mut bytecode, &compile_asset(&lua, name, &bytes));
        writeln!(index, "Asset {{ name: {name:?}, content: {content:?}, deflated: {deflated}, bytecode: {code:?} }},")
            .unwrap();
    }
    let digest = Sha256::new().chain_update(&index).chain_update(&contents).finalize();
    let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    fs::write(output_directory.join("contents.bin"), contents).unwrap();
    fs::write(output_directory.join("bytecode.bin"), bytecode).unwrap();
    let source = format!("const DIGEST: &str = {digest:?};\nstatic INDEX: &[Asset] = &[\n{index}];\n");
    fs::write(output_directory.join("index.rs"), source).unwrap();
}
