--- Compares rock versions by LuaRocks' rules, loading only the one LuaRocks file that implements them.
local assets = require "panto.kernel.assets"
local tables = require "std.util.tables"

local M = {}

local SOURCE_PATH <const> = "luarocks/core/vers.lua"

--- The file's only import is a module that it uses for warnings.
local environment = tables.merge(_G, {
  require = function()
    return { warning = function() end }
  end,
})
local luarocks_versions = assert(load(assert(assets.read(SOURCE_PATH)), "@" .. SOURCE_PATH, "t", environment))()

---@param version string
---@param constraints panto.RockConstraint[]
---@return boolean
function M.matches_constraints(version, constraints)
  return luarocks_versions.match_constraints(luarocks_versions.parse_version(version), tables.deep_copy(constraints))
end

return M
