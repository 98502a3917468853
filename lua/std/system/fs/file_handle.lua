--- Opens, reads and writes one regular file. `std.system.fs` exports these functions too.
local kernel = require "panto.kernel.files"
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local uv = require "luv"

local system = lazy_require "panto.kernel.system"

local M = {}

local DEFAULT_FILE_MODE <const> = tonumber("666", 8)
local READ_LIMIT <const> = 1 << 30
local MAX_SEPARATE_WRITES <const> = 16
--- Linux's errors that libuv knows only by number.
local UNNAMED_ERRORS <const> = { ["116"] = "ESTALE: stale file handle", ["122"] = "EDQUOT: disk quota exceeded" }

--- Converts luv's error message `err` to the results of a failed operation on `path`.
---@param path string
---@param err? string
---@return nil
---@return string err
---@return string code
function M.translate_error(path, err)
  err = UNNAMED_ERRORS[tostring(err):match "^Unknown system error %-(%d+)"] or err
  local code, cause = tostring(err):match "^(%u[%u%d_]+): ([^:]+)"
  return nil, ("%s: %s"):format(path, cause or err), code or "EIO"
end

---@param path string
---@param kind string
---@return nil
---@return string err
---@return string code
local function create_file_type_error(path, kind)
  if kind == "directory" then
    return nil, path .. ": is a directory, not a file", "EISDIR"
  end
  return nil, ("%s: is a %s, not a regular file"):format(path, kind == "fifo" and "pipe" or "device"), "EINVAL"
end

---@param path string
---@param source string|integer The path again, or its descriptor.
---@param limit integer
---@return string? data
---@return string? err
---@return string? code
local function read_contents(path, source, limit)
  local data, cause = kernel.read(source, limit)
  if data then
    return data
  elseif type(cause) == "string" then
    return create_file_type_error(path, cause)
  end
  local _, err, code = M.translate_error(path, uv.translate_sys_error(cause --[[@as integer]]))
  if code == "EFBIG" then
    err = ("%s: is larger than the limit of %s"):format(path, text.format_byte_size(limit))
  end
  return nil, err, code
end

--- An open file. Store it in a `<close>` variable.
---@class panto.File
---@field path string
---@field fd? integer
---@field stat uv.fs_stat.result The metadata at the time of opening.
local File = {}
File.__index = File

--- Closes the file, which releases its lock.
function File:close()
  if self.fd then
    uv.fs_close(self.fd)
    self.fd = nil
  end
end
File.__close = File.close
File.__gc = File.close

--- Reads up to `size` bytes. Returns an empty string at the end of the file.
---@param size integer
---@param offset? integer
---@return string? data
---@return string? err
---@return string? code
function File:read(size, offset)
  local data, err = uv.fs_read(self.fd, size, offset or -1)
  if not data then
    return M.translate_error(self.path, err)
  end
  return data
end

--- A string, a list of chunks, or an iterator over chunks.
---@alias panto.FileData string|string[]|fun(): string?

--- Writes all of `data` to the file.
---@param data panto.FileData
---@param offset? integer The file offset, if `data` is a string.
---@return true? ok
---@return string? err
---@return string? code
function File:write(data, offset)
  if type(data) == "function" then
    for chunk in data do
      local ok, err, code = self:write(chunk)
      if not ok then
        return nil, err, code
      end
    end
    return true
  elseif type(data) == "table" then
    -- Concatenating a few large chunks would double their memory, and writing many small ones is slow.
    if #data > MAX_SEPARATE_WRITES then
      return self:write(table.concat(data))
    end
    for _, chunk in ipairs(data) do
      local ok, err, code = self:write(chunk)
      if not ok then
        return nil, err, code
      end
    end
    return true
  end
  while data ~= "" do
    local written, err = uv.fs_write(self.fd, data, offset or -1)
    if not written then
      return M.translate_error(self.path, err)
    end
    data = data:sub(written + 1)
    offset = offset and offset + written
  end
  return true
end

--- Returns the content of the file.
---@param limit? integer A larger file is rejected with `EFBIG`; 1 GiB by default.
---@return string? data
---@return string? err
---@return string? code
function File:read_all(limit)
  return read_contents(self.path, self.fd, limit or READ_LIMIT)
end

--- Acquires the file's exclusive lock, unless another process or descriptor holds it.
---@return boolean? is_acquired
---@return string? err
function File:try_lock()
  return system.try_lock(self.fd)
end

local constants = uv.constants
local OPEN_FLAGS <const> = {
  read = constants.O_RDONLY,
  overwrite = constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC,
  update = constants.O_WRONLY,
  create = constants.O_RDWR | constants.O_CREAT | constants.O_EXCL | constants.O_APPEND,
  append = constants.O_RDWR | constants.O_CREAT | constants.O_APPEND,
}

--- Opens a regular file. Pipes and devices are rejected, because they could block or consume terminal input.
---@param path string
---@param purpose? "read"|"overwrite"|"update"|"create"|"append" `create` fails if the file exists.
---@param mode? integer For a new file, before the umask.
---@return panto.File? file
---@return string? err
---@return string? code
function M.open(path, purpose, mode)
  local fd, err = uv.fs_open(
    path,
    OPEN_FLAGS[purpose or "read"] | constants.O_NONBLOCK | constants.O_NOCTTY,
    mode or DEFAULT_FILE_MODE
  )
  if not fd then
    return M.translate_error(path, err)
  end
  local file = setmetatable({ path = path, fd = fd, stat = assert(uv.fs_fstat(fd)) }, File)
  if file.stat.type == "file" then
    return file
  end
  file:close()
  return create_file_type_error(path, file.stat.type)
end

--- Returns the bytes of a regular file.
---@param path string
---@param limit? integer A larger file is rejected with `EFBIG`; 1 GiB by default.
---@return string? data
---@return string? err
---@return string? code
function M.read(path, limit)
  return read_contents(path, path, limit or READ_LIMIT)
end

return M
