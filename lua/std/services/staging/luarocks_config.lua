--- The text of the tree's LuaRocks configuration.
local host = require "panto.kernel.host"
local uv = require "luv"

local M = {}

local TEMPLATE <const> = [[
-- Made by panto, which rewrites it. Rocks servers are set by `[extensions] rocks_servers` in config.toml.
home_tree = $root
rocks_trees = { { name = "panto", root = $root } }
lua_interpreter = "lua"
check_certificates = true
external_deps_dirs = { $libuv, "/usr/local", "/usr", "/" }
rocks_provided = { luv = $luv, panto = $panto }
variables = { LUA = $lua, LUA_DIR = $root, LUA_BINDIR = $bin, LUA_INCDIR = $include, LUA_LIBDIR = $lib }
]]

--- The rocks that are part of the binary, and their versions.
---@return table<string, string>
function M.get_provided_rocks()
  -- luv's releases are numbered after the libuv that they bind.
  return { luv = uv.version_string():match "^[%d.]+" .. "-0", panto = host.version .. "-1" }
end

---@param paths panto.TreePaths
---@return string
function M.render_config(paths)
  local provided = M.get_provided_rocks()
  return (TEMPLATE:gsub("%$(%l+)", function(name)
    return ("%q"):format(provided[name] or paths[name])
  end))
end

return M
