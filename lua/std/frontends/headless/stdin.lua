--- Reads a stdin that is not a terminal to its end, with no timeout.
local async = require "std.system.async"
local bytes = require "panto.kernel.bytes"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local uv = require "luv"
local stream = lazy_require "std.system.stream"

local M = {}

local MAX_BYTES <const> = 32 << 20
local CHUNK_BYTES <const> = 64 << 10
local IDLE_WARNING_MS <const> = 2000

---@param warn fun(message: string)
---@return async fun(): string?, string? read_chunk
local function create_reader(warn)
  if uv.guess_handle(0) == "file" then
    return function()
      return uv.fs_read(0, CHUNK_BYTES, -1)
    end
  end
  local pipe = stream.open_descriptor(0)
  local has_warned = false
  return function()
    local cancel_timer = async.after(IDLE_WARNING_MS, function()
      if not has_warned then
        has_warned = true
        warn "waiting for standard input to end; add </dev/null if there is none to give"
      end
    end)
    local _ <close> = async.defer(cancel_timer)
    return pipe:read()
  end
end

--- Returns the text of stdin, which is empty if stdin is a terminal or closed.
---@async
---@param warn fun(message: string) Called once if a pipe stays idle.
---@return string? text
---@return string? err
function M.read_text(warn)
  local kind = uv.guess_handle(0)
  if kind ~= "file" and kind ~= "pipe" and kind ~= "tcp" then
    return ""
  end
  local read_chunk = create_reader(warn)
  local chunks = {}
  local byte_count = 0
  while true do
    local chunk, err = read_chunk()
    if err then
      return nil, "cannot read standard input: " .. err
    elseif not chunk or chunk == "" then
      return (bytes.decode_text(table.concat(chunks)))
    end
    table.insert(chunks, chunk)
    byte_count = byte_count + #chunk
    if byte_count > MAX_BYTES then
      local template = "standard input is over the limit of %s; save it and name the file in the prompt"
      return nil, template:format(text.format_byte_size(MAX_BYTES))
    end
  end
end

return M
