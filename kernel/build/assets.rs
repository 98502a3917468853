//! Collects every file to embed in the binary, keyed by its asset name.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

pub type Assets = BTreeMap<String, PathBuf>;

const SHIM: &str = "kernel/host/panto.c";

fn add_directory(assets: &mut Assets, name: &str, directory: &Path) {
    // Debian's LuaRocks consists of symlinks.
    for entry in WalkDir::new(directory).follow_links(true) {
        let entry = entry.unwrap();
        if entry.file_type().is_file() && !entry.file_name().to_string_lossy().starts_with('.') {
            let relative_path = entry.path().strip_prefix(directory).unwrap();
            assets.insert(format!("{name}/{}", relative_path.display()), entry.into_path());
        }
    }
}

fn find_luarocks_sources() -> PathBuf {
    println!("cargo:rerun-if-env-changed=LUAROCKS_SOURCE_DIR");
    let directories = match env::var("LUAROCKS_SOURCE_DIR") {
        Ok(directory) => vec![directory],
        Err(_) => ["/usr/local", "/usr", "/opt/homebrew"]
            .iter()
            .flat_map(|prefix| ["5.4", "5.3", "5.1"].map(|lua| format!("{prefix}/share/lua/{lua}/luarocks")))
            .collect(),
    };
    let source_directory = directories.iter().map(PathBuf::from).find(|directory| directory.join("cmd.lua").is_file());
    source_directory.unwrap_or_else(|| {
        eprintln!(
            "LuaRocks 3.8 or later is not in {}.\nInstall it (Debian and Ubuntu: apt-get install luarocks), \
             or set LUAROCKS_SOURCE_DIR to the directory that contains its cmd.lua.",
            directories.join(", ")
        );
        std::process::exit(1)
    })
}

/// lua-src yields its headers only by building, so that is done once for each build directory.
fn build_lua_headers(output_directory: &Path) -> PathBuf {
    let directory = output_directory.join("lua");
    if !directory.join("include/lua.h").exists() {
        lua_src::Build::new().out_dir(&directory).opt_level("0").build(lua_src::Lua54);
    }
    directory.join("include")
}

fn compile_shim(output_directory: &Path, headers: &Path, is_macos: bool) -> PathBuf {
    println!("cargo:rerun-if-changed={SHIM}");
    let shim = output_directory.join("panto.so");
    let mut compiler =
        cc::Build::new().include(headers).define("PANTO_ABI", super::HOST_ABI).get_compiler().to_command();
    compiler.args(["-shared", SHIM, "-o"]).arg(&shim);
    if is_macos {
        compiler.args(["-undefined", "dynamic_lookup"]);
    }
    assert!(compiler.status().unwrap().success(), "could not compile {SHIM}");
    shim
}

pub fn collect_assets(output_directory: &Path, is_macos: bool) -> Assets {
    let mut assets = Assets::new();
    let headers = build_lua_headers(output_directory);
    let libuv = PathBuf::from(env::var("DEP_LUV_LIBUV_INCLUDE").unwrap());
    for (name, directory) in [
        ("lua", PathBuf::from("lua")),
        ("runtime-tree", PathBuf::from("runtime-tree")),
        ("luarocks", find_luarocks_sources()),
        ("include/luv", PathBuf::from(env::var("DEP_LUV_INCLUDE").unwrap())),
        ("libuv/include/uv", libuv.join("uv")),
    ] {
        println!("cargo:rerun-if-changed={}", directory.display());
        add_directory(&mut assets, name, &directory);
    }
    add_directory(&mut assets, "include", &headers);
    assets.insert("libuv/include/uv.h".into(), libuv.join("uv.h"));
    assets.insert("panto.so".into(), compile_shim(output_directory, &headers, is_macos));
    assets
}
