--- What each staged folder holds.
local assets = require "panto.kernel.assets"
local bytes = require "panto.kernel.bytes"
local text = require "std.util.text"
local tree = require "std.services.staging"
local uv = require "luv"

local M = {}

M.ABI_MARKER = "libuv/abi"

local WRAPPER <const> = [[
#!/bin/sh
# Made by panto, which rewrites it when it is started from a new place.
panto=%s
[ -x "$panto" ] || panto=panto
exec "$panto" lua "$@"
]]

-- Found ahead of panto/init.lua, which a stock Lua would otherwise run against the stubs.
local FORWARDER <const> = [[
-- Made by panto. The sources beside this file are for reading; the API itself comes from panto.so.
local shim = assert(package.searchpath("panto", package.cpath))
---@module "panto.init"
local panto = assert(package.loadlib(shim, "luaopen_panto"))()
return panto
]]

---@class panto.StagedFile
---@field name string Relative to its staged folder.
---@field content string
---@field executable? boolean
---@field generated? boolean Follows from the binary, so whatever else is found there is not worth keeping.

---@param files panto.StagedFile[]
---@param source string A folder of assets.
---@param target string Empty, or ends in a slash.
---@return panto.StagedFile[]
local function add_folder(files, source, target)
  for _, name in ipairs(assets.list(source)) do
    files[#files + 1] = { name = target .. name:sub(#source + 2), content = assets.read(name) or "" }
  end
  return files
end

---@return string
local function abi()
  return ("libuv %s\n%s\n"):format(uv.version_string(), require("std.services.staging.lua_version").get_release())
end

---@return panto.StagedFile[]
function M.list_agent_files()
  return add_folder({}, "runtime-tree/agent", "")
end

---@param paths panto.TreePaths
---@return panto.StagedFile[]
function M.list_root_files(paths)
  local shim = assert(assets.read "panto.so")
  local files = {
    { name = "bin/lua", content = WRAPPER:format(text.shell_quote(tree.get_binary_path())), executable = true },
    {
      name = "etc/luarocks/config-5.4.lua",
      content = require("std.services.staging.luarocks_config").render_config(paths),
    },
    { name = "lib/lua/5.4/panto.so", content = shim, executable = true, generated = true },
    { name = "lib/lua/5.4/panto.so.sha256", content = bytes.compute_sha256(shim) .. "\n", generated = true },
    { name = M.ABI_MARKER, content = abi(), generated = true },
    -- An archive with no members: a rock that links it finds libuv in the binary.
    { name = "libuv/lib/libuv.a", content = "!<arch>\n", generated = true },
    { name = "share/lua/5.4/panto.lua", content = FORWARDER },
  }
  add_folder(files, "include", "include/")
  add_folder(files, "libuv/include", "libuv/include/")
  add_folder(files, "lua", "share/lua/5.4/")
  return add_folder(files, "luarocks", "share/lua/5.4/luarocks/")
end

return M
