--- The paths of the staged directories, and the manifest header that marks a directory as current.
local assets = require "panto.kernel.assets"
local directories = require "std.system.directories"
local host = require "panto.kernel.host"
local lazy_require = require "std.util.lazy_require"
local uv = require "luv"

local bytes = lazy_require "panto.kernel.bytes"

local M = {}

--- The file in each staged directory with a header that identifies the binary, and then the hash of each file.
M.MANIFEST = ".staged"

---@class panto.TreePaths
---@field data string The data directory.
---@field agent string The base layer's prompts and shipped entries.
---@field root string The rocks tree, which contains all of the following paths.
---@field bin string
---@field lua string The `bin/lua` wrapper.
---@field include string Lua's and luv's headers.
---@field libuv string Contains `include/` and `lib/libuv.a`.
---@field share string Lua modules.
---@field lib string C modules.
---@field rocks string LuaRocks' metadata of the installed rocks.
---@field config string LuaRocks' configuration file.
---@field rebuild string A file that exists while the C rocks were built for another ABI.

--- Raises if there is no home directory.
---@return panto.TreePaths
function M.get_paths()
  local data = directories.get_data_directory()
  local root = data .. "/rocks/lua-5.4"
  return {
    data = data,
    agent = data .. "/agent",
    root = root,
    bin = root .. "/bin",
    lua = root .. "/bin/lua",
    include = root .. "/include",
    libuv = root .. "/libuv",
    share = root .. "/share/lua/5.4",
    lib = root .. "/lib/lua/5.4",
    rocks = root .. "/lib/luarocks/rocks-5.4",
    config = root .. "/etc/luarocks/config-5.4.lua",
    rebuild = root .. "/libuv/rebuild",
  }
end

--- Returns the program that `bin/lua` executes.
---@return string
function M.get_binary_path()
  -- Linux adds this suffix once an upgrade has replaced the running file.
  return host.embedded and (assert(uv.exepath()):gsub(" %(deleted%)$", "")) or "panto"
end

--- The files of a checkout change while the binary does not, so with a checkout the digest includes their contents.
---@param directory string
---@return string
local function compute_digest(directory)
  if not assets.checkout then
    return assets.digest
  end
  local parts = { assets.digest }
  for _, name in ipairs(assets.list(directory)) do
    parts[#parts + 1] = name .. (assets.read(name) or "")
  end
  return bytes.compute_sha256(table.concat(parts))
end

--- Returns the first line of the manifest of a directory that this binary has staged completely.
---@param part panto.TreePart
---@param paths panto.TreePaths
---@return string
function M.build_manifest_header(part, paths)
  if part == "agent" then
    return ("panto-staged 1 %s\n"):format(compute_digest "runtime-tree")
  end
  -- The wrapper and LuaRocks' configuration contain absolute paths.
  return ("panto-staged 1 %s %q %q\n"):format(
    compute_digest "lua/std/services/staging",
    M.get_binary_path(),
    paths.root
  )
end

---@alias panto.TreePart "agent"|"root" The key of its directory in `panto.TreePaths`.

---@param part panto.TreePart
---@param paths panto.TreePaths
---@return boolean
function M.is_current(part, paths)
  local fd = uv.fs_open(paths[part] .. "/" .. M.MANIFEST, uv.constants.O_RDONLY | uv.constants.O_NONBLOCK, 0)
  if not fd then
    return false
  end
  local header = M.build_manifest_header(part, paths)
  local stored_header = uv.fs_read(fd, #header, 0)
  uv.fs_close(fd)
  return stored_header == header and (part == "root" or uv.fs_access(paths.data .. "/config.toml", "") == true)
end

return M
