--- Adds the luv handles that extensions create to the ResourceScope of their host.
local current_host = require "std.extensions.current_host"
local uv = require "luv"

local M = {}

local HANDLE_TYPES <const> = "timer prepare check idle async poll signal pipe tcp tty udp fs_event fs_poll"
local BUILT_IN_CHUNK_PATTERN <const> = "^@lua/"

--- Process-wide, as the luv module is.
local is_luv_wrapped = false

---@param handle uv.uv_handle_t
local function close_handle(handle)
  -- luv raises if the extension has already closed the handle.
  pcall(handle.close, handle)
end

--- Wraps luv's constructors, because extensions call them without going through panto.
function M.wrap_luv_constructors()
  if is_luv_wrapped then
    return
  end
  is_luv_wrapped = true
  for handle_type in HANDLE_TYPES:gmatch "%S+" do
    local create_handle = uv["new_" .. handle_type]
    uv["new_" .. handle_type] = function(...)
      local handle, err, code = create_handle(...)
      if not handle then
        return nil, err, code
      end
      local caller = debug.getinfo(2, "S")
      local is_built_in = caller and caller.source:find(BUILT_IN_CHUNK_PATTERN)
      local host = not is_built_in and current_host.find_host()
      if host then
        host.resources:track_resource(handle, close_handle)
      end
      return handle
    end
  end
end

return M
