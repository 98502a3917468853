//! `panto.kernel.bytes`: hashes, encodings and searches.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{NO_PAD_INDIFFERENT, STANDARD};
use memchr::memmem;
use mlua::{BString, Lua, LuaString, Table};
use sha2::{Digest, Sha256};

fn compute_sha256(data: &[u8]) -> String {
    Sha256::digest(data).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn to_valid_utf8(lua: &Lua, data: LuaString) -> mlua::Result<LuaString> {
    let bytes = data.as_bytes();
    match std::str::from_utf8(&bytes) {
        Ok(_) => Ok(data),
        Err(_) => lua.create_string(&*String::from_utf8_lossy(&bytes)),
    }
}

/// Decodes `data` to UTF-8. A byte order mark overrides `label` and is removed.
fn decode_text(lua: &Lua, (data, label): (LuaString, Option<String>)) -> mlua::Result<(LuaString, bool)> {
    let bytes = data.as_bytes();
    let encoding = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    let (text, _, malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(&bytes);
    Ok((lua.create_string(&*text)?, malformed))
}

fn compute_similarity(_: &Lua, (a, b): (LuaString, LuaString)) -> mlua::Result<f64> {
    Ok(strsim::normalized_damerau_levenshtein(&a.to_string_lossy(), &b.to_string_lossy()))
}

/// Uses 1-based indexes like `string.find`, which is quadratic in the worst case; this is linear.
fn find_bytes(_: &Lua, (data, needle, from): (LuaString, LuaString, Option<usize>)) -> mlua::Result<Option<usize>> {
    let (data, offset) = (data.as_bytes(), from.unwrap_or(1).max(1) - 1);
    Ok(data.get(offset..).and_then(|rest| memmem::find(rest, &needle.as_bytes())).map(|index| offset + index + 1))
}

fn count_matches(_: &Lua, (data, needle): (LuaString, LuaString)) -> mlua::Result<usize> {
    Ok(match &*needle.as_bytes() {
        [byte] => memchr::memchr_iter(*byte, &data.as_bytes()).count(),
        needle => memmem::find_iter(&data.as_bytes(), needle).count(),
    })
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("compute_sha256", lua.create_function(|_, data: LuaString| Ok(compute_sha256(&data.as_bytes())))?)?;
    module.set("to_valid_utf8", lua.create_function(to_valid_utf8)?)?;
    module.set("decode_text", lua.create_function(decode_text)?)?;
    module.set("compute_similarity", lua.create_function(compute_similarity)?)?;
    module.set("find", lua.create_function(find_bytes)?)?;
    module.set("count", lua.create_function(count_matches)?)?;
    module.set("encode_base64", lua.create_function(|_, data: LuaString| Ok(STANDARD.encode(data.as_bytes())))?)?;
    module.set(
        "decode_base64url",
        lua.create_function(|_, text: LuaString| {
            let decoded = GeneralPurpose::new(&URL_SAFE, NO_PAD_INDIFFERENT).decode(text.as_bytes());
            Ok(decoded.map(BString::from).map_err(|error| error.to_string()))
        })?,
    )?;
    Ok(module)
}
