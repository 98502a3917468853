--- Patches luv for a stock Lua interpreter that loaded panto as a C module.
-- Loading luv registers the metatables of its handles.
local _ = require "luv"

local M = {}

--- luv's finalizer frees a handle that is still closing, and the event loop's finalizer then crashes on it. That can
--- happen only while the Lua state closes, when the loop's finalizer is sufficient. A stock Lua does not signal that it
--- is closing, but only then does a finalizer have no caller.
function M.patch_finalizers()
  for name, metatable in pairs(debug.getregistry()) do
    local is_handle = type(name) == "string" and name:find "^uv_" and type(metatable.__index) == "table"
    local finalize = is_handle and metatable.__index.is_closing and metatable.__gc
    if finalize then
      function metatable.__gc(handle)
        if debug.getinfo(2, "") then
          finalize(handle)
        end
      end
    end
  end
end

return M
