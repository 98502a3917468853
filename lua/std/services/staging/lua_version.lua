--- The embedded Lua's version, which only its C header contains in full.
local assets = require "panto.kernel.assets"

local M = {}

---@param macro string
---@return string
local function read_macro(macro)
  return assert(assets.read "include/lua.h"):match("#define " .. macro .. '[^"\n]*"([^"]*)"')
end

--- Returns, for example, "Lua 5.4.8".
---@return string
function M.get_release()
  return _VERSION .. "." .. read_macro "LUA_VERSION_RELEASE"
end

--- Returns the text that `lua -v` prints.
---@return string
function M.get_banner()
  return M.get_release() .. read_macro "LUA_COPYRIGHT"
end

return M
