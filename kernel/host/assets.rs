//! `panto.kernel.assets`: the files inside the binary. `PANTO_DEV` names a checkout whose `lua/`
//! and `runtime-tree/` are read instead.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use flate2::bufread::DeflateDecoder;
use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, Table};

struct Asset {
    name: &'static str,
    content: Range<usize>,
    deflated: bool,
    bytecode: Range<usize>,
}

impl Asset {
    fn read_content(&self) -> Cow<'static, [u8]> {
        let stored = &CONTENTS[self.content.clone()];
        if !self.deflated {
            return Cow::Borrowed(stored);
        }
        let mut content = Vec::with_capacity(stored.len() * 4);
        DeflateDecoder::new(stored).read_to_end(&mut content).expect("the build wrote valid data");
        Cow::Owned(content)
    }
}

include!(concat!(env!("OUT_DIR"), "/index.rs"));
static CONTENTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/contents.bin"));
static BYTECODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bytecode.bin"));

static CHECKOUT: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("PANTO_DEV").filter(|path| !path.is_empty()).map(PathBuf::from));

fn get_checkout(name: &str) -> Option<&'static Path> {
    CHECKOUT.as_deref().filter(|_| matches!(name.split('/').next(), Some("lua" | "runtime-tree")))
}

fn find_asset(name: &str) -> Option<&'static Asset> {
    INDEX.binary_search_by_key(&name, |asset| asset.name).ok().map(|index| &INDEX[index])
}

fn read_asset(name: &str) -> Option<Cow<'static, [u8]>> {
    match get_checkout(name) {
        Some(checkout) => std::fs::read(checkout.join(name)).ok().map(Cow::Owned),
        None => find_asset(name).map(Asset::read_content),
    }
}

fn has_asset(name: &str) -> bool {
    get_checkout(name).map_or_else(|| find_asset(name).is_some(), |checkout| checkout.join(name).is_file())
}

pub fn load_asset(lua: &Lua, name: &str) -> mlua::Result<Option<Function>> {
    let chunk = if get_checkout(name).is_some() {
        read_asset(name).map(|source| lua.load(source.into_owned()))
    } else {
        let compiled = find_asset(name).filter(|asset| !asset.bytecode.is_empty());
        compiled.map(|asset| lua.load(&BYTECODE[asset.bytecode.clone()]).set_mode(ChunkMode::Binary))
    };
    chunk.map(|chunk| chunk.set_name(format!("@{name}")).into_function()).transpose()
}

fn list_assets(directory: &str) -> Vec<String> {
    let Some(checkout) = get_checkout(directory) else {
        let prefix = format!("{directory}/");
        return INDEX.iter().filter(|asset| asset.name.starts_with(&prefix)).map(|asset| asset.name.into()).collect();
    };
    let mut names = Vec::new();
    for entry in std::fs::read_dir(checkout.join(directory)).into_iter().flatten().flatten() {
        let name = format!("{directory}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            names.extend(list_assets(&name));
        } else if !name.contains("/.") {
            names.push(name);
        }
    }
    names.sort();
    names
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("digest", DIGEST)?;
    module.set("checkout", CHECKOUT.as_deref())?;
    module.set("has", lua.create_function(|_, name: String| Ok(has_asset(&name)))?)?;
    module.set("list", lua.create_function(|_, directory: String| Ok(list_assets(&directory)))?)?;
    module.set("load", lua.create_function(|lua, name: String| load_asset(lua, &name))?)?;
    module.set(
        "read",
        lua.create_function(|lua, name: String| read_asset(&name).map(|bytes| lua.create_string(bytes)).transpose())?,
    )?;
    Ok(module)
}
