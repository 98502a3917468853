//! Finds the static luv and libuv archives and their headers.
//!
//! pkg-config is of no use here: luv's `.pc` file pulls in a second Lua and names the wrong directory.

use std::env;
use std::path::PathBuf;

const PREFIXES: [&str; 3] = ["/usr/local", "/usr", "/opt/homebrew"];

/// Returns the first of `names` that exists in the directory that `variable` names, or else in `directories`.
fn find_file(variable: &str, directories: &[String], names: &[&str]) -> PathBuf {
    println!("cargo:rerun-if-env-changed={variable}");
    let directories = env::var(variable).map_or_else(|_| directories.to_vec(), |directory| vec![directory]);
    let existing_path = directories
        .iter()
        .flat_map(|directory| names.iter().map(move |name| PathBuf::from(directory).join(name)))
        .find(|path| path.is_file());
    let Some(path) = existing_path else {
        eprintln!(
            "{} is not in {}.\nInstall it (Debian and Ubuntu: apt-get install lua-luv-dev libuv1-dev), \
             or set {variable} to the directory that contains it.",
            names[0],
            directories.join(", ")
        );
        std::process::exit(1);
    };
    println!("cargo:rerun-if-changed={}", path.display());
    path
}

fn join_prefixes(directories: &[&str]) -> Vec<String> {
    PREFIXES
        .iter()
        .flat_map(|prefix| directories.iter().map(move |directory| format!("{prefix}/{directory}")))
        .collect()
}

fn link_static(library_directories: &[String]) {
    let luv = find_file("LUV_LIB_DIR", library_directories, &["liblua5.4-luv.a", "libluv_a.a", "libluv.a"]);
    let libuv = find_file("LIBUV_LIB_DIR", library_directories, &["libuv_a.a", "libuv.a"]);

    // Copies, so that the system's library directory and any Lua in it stay off the search path.
    let output_directory = PathBuf::from(env::var("OUT_DIR").unwrap());
    for (archive, name) in [(luv, "panto_luv"), (libuv, "panto_uv")] {
        std::fs::write(output_directory.join(format!("lib{name}.a")), std::fs::read(archive).unwrap()).unwrap();
        // The whole archive, because C rocks may call functions that panto itself never does.
        println!("cargo:rustc-link-lib=static:+whole-archive,-bundle={name}");
    }
    println!("cargo:rustc-link-search=native={}", output_directory.display());
}

fn link_shared(library_directories: &[String]) {
    let luv = find_file("LUV_LIB_DIR", library_directories, &["liblua5.4-luv.so", "libluv.so"]);
    println!("cargo:rustc-link-search=native={}", luv.parent().unwrap().display());
    println!("cargo:rustc-link-lib=dylib:+verbatim={}", luv.file_name().unwrap().display());
}

fn main() {
    let arch = env::var("CARGO_CFG_TARGET_ARCH").unwrap();
    let library_directories = join_prefixes(&[&format!("lib/{arch}-linux-gnu"), "lib64", "lib"]);
    if cfg!(feature = "shared") {
        link_shared(&library_directories);
    } else {
        link_static(&library_directories);
    }

    let luv_h = find_file("LUV_INCLUDE_DIR", &join_prefixes(&["include/lua5.4/luv", "include/luv"]), &["luv.h"]);
    let uv_h = find_file("LIBUV_INCLUDE_DIR", &join_prefixes(&["include"]), &["uv.h"]);
    println!("cargo:include={}", luv_h.parent().unwrap().display());
    println!("cargo:libuv_include={}", uv_h.parent().unwrap().display());
}
