--- Sets the module search paths of the system's Lua. The defaults of the embedded Lua cover only /usr/local.
local uv = require "luv"

local M = {}

local LUA_PATH <const> = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;"
  .. "/usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;"
  .. "/usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;./?.lua;./?/init.lua"
local LUA_CPATH <const> = "/usr/local/lib/lua/5.4/?.so;/usr/lib/%s-linux-gnu/lua/5.4/?.so;"
  .. "/usr/lib/lua/5.4/?.so;/usr/local/lib/lua/5.4/loadall.so;./?.so"

---@param value? string
---@param default_path string Replaces `;;` in `value`.
---@return string
local function expand_search_path(value, default_path)
  if not value then
    return default_path
  end
  local prefix, suffix = value:match "^(.-);;(.*)$"
  if not prefix then
    return value
  end
  local search_path = default_path
  if prefix ~= "" then
    search_path = prefix .. ";" .. search_path
  end
  if suffix ~= "" then
    search_path = search_path .. ";" .. suffix
  end
  return search_path
end

---@param lua_path? string The value of `LUA_PATH`.
---@param c_path? string The value of `LUA_CPATH`.
function M.set_search_paths(lua_path, c_path)
  package.path = expand_search_path(lua_path, LUA_PATH)
  package.cpath = expand_search_path(c_path, LUA_CPATH:format(uv.os_uname().machine))
end

return M
