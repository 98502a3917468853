--- Sequential reads and writes on a luv stream: a pipe, a socket or a terminal.
local async = require "std.system.async"
local uv = require "luv"

local M = {}

local LINE_LIMIT <const> = 64 << 20

---@class panto.Stream
---@field handle uv.uv_stream_t
---@field private buffer? string
---@field private buffer_offset integer
---@field private wake? function
local Stream = {}
Stream.__index = Stream

--- Returns the next chunk, or nil at the end of the stream, with `err` if it ended with an error.
---@async
---@return string? chunk
---@return string? err
function Stream:read()
  local buffer = self.buffer
  if buffer then
    self.buffer = nil
    return buffer:sub(self.buffer_offset)
  elseif self.handle:is_closing() then
    return nil
  end
  return async.wait(function(wake)
    local function stop_reading()
      self.wake = nil
      if not self.handle:is_closing() then
        self.handle:read_stop()
      end
    end
    self.wake = wake
    local started = self.handle:read_start(function(err, chunk)
      stop_reading()
      wake(chunk, err)
    end)
    if not started then
      wake()
    end
    return stop_reading
  end)
end

--- Returns the next line without its LF, or nil at the end of the stream. A line over 64 MiB is an error.
---@async
---@return string? line
---@return string? err
function Stream:read_line()
  local fragments = {}
  local size = 0
  while size <= LINE_LIMIT do
    if not self.buffer then
      local chunk, err = self:read()
      if not chunk then
        return size > 0 and table.concat(fragments) or nil, err
      end
      self.buffer = chunk
      self.buffer_offset = 1
    end
    local buffer = assert(self.buffer)
    local line_end = buffer:find("\n", self.buffer_offset, true)
    local fragment = buffer:sub(self.buffer_offset, line_end and line_end - 1)
    fragments[#fragments + 1] = fragment
    size = size + #fragment
    if line_end and line_end < #buffer then
      self.buffer_offset = line_end + 1
    else
      self.buffer = nil
    end
    if line_end then
      return table.concat(fragments)
    end
  end
  return nil, "a line is longer than 64 MiB"
end

--- Returns when the operating system has accepted all of `data`.
---@async
---@param data string|string[]
---@return true? ok
---@return string? err
function Stream:write(data)
  if self.handle:is_closing() then
    return nil, "the stream is closed"
  elseif #data == 0 then -- libuv aborts on an empty list
    return true
  end
  return async.call(uv.write, self.handle, data)
end

--- Closes the stream.
function Stream:close()
  if not self.handle:is_closing() then
    self.handle:close()
  end
  if self.wake then
    self.wake()
  end
end
Stream.__close = Stream.close

---@param handle uv.uv_stream_t
---@return panto.Stream
function M.wrap_handle(handle)
  return setmetatable({ handle = handle, buffer_offset = 1 }, Stream)
end

--- Takes ownership of the descriptor of a pipe or socket.
---@param fd integer
---@return panto.Stream
function M.open_descriptor(fd)
  local pipe = assert(uv.new_pipe())
  assert(pipe:open(fd))
  return M.wrap_handle(pipe)
end

return M
