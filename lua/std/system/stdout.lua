--- Unbuffered writes to the process's standard output.
local system = require "panto.kernel.system"
local uv = require "luv"

local M = {}

local RETRY_DELAY_MS <const> = 2

-- The descriptor table belongs to the process, so this does too.
local stdout_fd = 1

--- Reserves stdout for `write_all`. Everything else that writes to descriptor 1, such as `print`, a C module or a child
--- process, reaches stderr from now on.
function M.reserve_descriptor()
  if stdout_fd == 1 then
    stdout_fd = assert(system.redirect_stdout())
    io.stdout:setvbuf "no"
  end
end

---@return boolean
function M.is_terminal()
  return uv.guess_handle(stdout_fd) == "tty"
end

--- Writes all of `data`, blocking for as long as the reader needs.
---@param data string
---@return true? ok
---@return string? err
function M.write_all(data)
  while data ~= "" do
    local byte_count, err, code = uv.fs_write(stdout_fd, data, -1)
    if byte_count then
      data = data:sub(byte_count + 1)
    elseif code == "EAGAIN" then
      uv.sleep(RETRY_DELAY_MS)
    else
      return nil, "cannot write the output: " .. tostring(err):gsub("^%u+: ", "")
    end
  end
  return true
end

return M
