--- File system operations. A failure returns `nil, "path: cause", code`, where the code is a name such as `ENOENT`.
local async = require "std.system.async"
local bytes = require "panto.kernel.bytes"
local environment = require "std.system.environment"
local file_handle = require "std.system.fs.file_handle"
local kernel = require "panto.kernel.files"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local text = require "std.util.text"
local uv = require "luv"
local file_writer = lazy_require "std.system.fs.file_writer"

---@class std.fs
local M = { translate_error = file_handle.translate_error, open = file_handle.open, read = file_handle.read }

M.PRIVATE_FILE = tonumber("600", 8)
M.PRIVATE_DIRECTORY = tonumber("700", 8)
local DEFAULT_DIRECTORY_MODE <const> = tonumber("777", 8)
local TEXT_LIMIT <const> = 16 << 20
local LOCK_POLL_MS <const> = 10

--- Returns the metadata of `path`, following symlinks.
---@param path string
---@return uv.fs_stat.result? stat
---@return string? err
---@return string? code
function M.stat(path)
  local stat, err = uv.fs_stat(path)
  if not stat then
    return M.translate_error(path, err)
  end
  return stat
end

--- Returns the type of `path`, such as "file" or "directory", following symlinks. Returns nil if it does not exist.
---@param path string
---@return string?
function M.kind(path)
  return kernel.get_kind(path, true)
end

--- Reads a text file as UTF-8, without a byte order mark and with LF line endings.
---@param path string
---@param limit? integer 16 MiB by default.
---@return string? text
---@return string? err
---@return string? code
function M.read_text(path, limit)
  local data, err, code = M.read(path, limit or TEXT_LIMIT)
  if not data then
    return nil, err, code
  end
  local decoded, malformed = bytes.decode_text(data)
  if malformed then
    local line = text.count(decoded:sub(1, text.find(decoded, "\u{FFFD}")), "\n") + 1
    return nil, ("%s:%d: is not UTF-8 text; save the file as UTF-8"):format(path, line), "EILSEQ"
  end
  return text.find(decoded, "\r") and (decoded:gsub("\r\n?", "\n")) or decoded
end

--- Creates the directory `path` and its missing parents.
---@param path string
---@param mode? integer For `path` itself, before the umask.
---@return true? ok
---@return string? err
---@return string? code
function M.mkdir(path, mode)
  local created, err, code = uv.fs_mkdir(path, mode or DEFAULT_DIRECTORY_MODE)
  if code == "ENOENT" and paths.dirname(path) ~= path then
    local ok, parent_err, parent_code = M.mkdir(paths.dirname(path))
    if not ok then
      return nil, parent_err, parent_code
    end
    created, err = uv.fs_mkdir(path, mode or DEFAULT_DIRECTORY_MODE)
  end
  if created or M.kind(path) == "directory" then
    return true
  end
  return M.translate_error(path, err)
end

---@class panto.WriteOptions
---@field mode? integer The file's exact permissions. By default it keeps those it has, or follows the umask.
---@field durable? boolean Sync to disk before the old content is replaced.
---@field exact? boolean Do not resolve the path, and fail if the file is a symlink.

--- Atomically replaces the content of a file, so that a crash or a full disk leaves the old content. Creates the parent
--- directory if necessary, and writes through a symlink.
---@param path string
---@param data panto.FileData
---@param options? panto.WriteOptions
---@return true? ok
---@return string? err
---@return string? code
function M.write(path, data, options)
  options = options or {}
  local target = options.exact and path or paths.resolve(path)
  local ok, err, code = M.mkdir(paths.dirname(target))
  if not ok then
    return nil, err, code
  end
  return file_writer.write_file(path, target, data, options)
end

--- Renames a file or directory, replacing a file at `to`.
---@param from string
---@param to string
---@return true? ok
---@return string? err
---@return string? code
function M.rename(from, to)
  return file_writer.rename(from, to)
end

--- Returns the sorted names in the directory `path`, and the type of each without following symlinks.
---@param path string
---@return string[]? names
---@return table<string, string>|string kinds_or_err
---@return string? code
function M.list(path)
  local names, kinds = kernel.list(path)
  if not names then
    return M.translate_error(path, uv.translate_sys_error(kinds --[[@as integer]]))
  end
  return names, kinds --[[@as table]]
end

--- Creates a private directory in the temporary directory. The caller removes it.
---@param prefix string
---@return string? directory
---@return string? err
---@return string? code
function M.temporary_folder(prefix)
  local parent = environment.get_temporary_directory()
  local directory, err = uv.fs_mkdtemp(("%s/%s-XXXXXX"):format(parent, prefix))
  if not directory then
    return M.translate_error(parent, err)
  end
  return directory
end

--- Removes a file, a symlink or an empty directory. Succeeds if `path` does not exist.
---@param path string
---@return true? ok
---@return string? err
---@return string? code
function M.remove_entry(path)
  local remove_path = kernel.get_kind(path, false) == "directory" and uv.fs_rmdir or uv.fs_unlink
  local ok, err, code = remove_path(path)
  if not ok and code ~= "ENOENT" then
    return M.translate_error(path, err)
  end
  return true
end

--- Removes a file, a symlink, or a directory recursively. Succeeds if `path` does not exist.
---@param path string
---@return true? ok
---@return string? err
---@return string? code
function M.remove(path)
  if kernel.get_kind(path, false) == "directory" then
    for _, name in ipairs(M.list(path) or {}) do
      local ok, err, code = M.remove(path .. "/" .. name)
      if not ok then
        return nil, err, code
      end
    end
  end
  return M.remove_entry(path)
end

--- Waits for the exclusive lock of the file at `path`, which is created if necessary. Closing the file releases it.
---@async
---@param path string
---@return panto.File? lock
---@return string? err
---@return string? code
function M.lock(path)
  M.mkdir(paths.dirname(path))
  local file, err, code = M.open(path, "append", M.PRIVATE_FILE)
  while file do
    local is_acquired, lock_err = file:try_lock()
    if is_acquired then
      return file
    elseif lock_err then
      file:close()
      return nil, ("%s: %s"):format(path, lock_err), "ENOLCK"
    end
    async.sleep(LOCK_POLL_MS)
  end
  return nil, err, code
end

return M
