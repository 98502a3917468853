--- Replaces the content of a file, atomically where its type, links and owner allow that.
local file_handle = require "std.system.fs.file_handle"
local paths = require "std.system.path"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local PERMISSION_BITS <const> = tonumber("7777", 8)

---@param from string
---@param to string
---@return true? ok
---@return string? err
---@return string? code
function M.rename(from, to)
  local ok, err = uv.fs_rename(from, to)
  if not ok then
    return file_handle.translate_error(to, err)
  end
  return true
end

--- Writes the bytes beyond the old size first, so that a full disk stops the write before any old byte is lost.
---@param file panto.File
---@param data panto.FileData
---@return true? ok
---@return string? err
---@return string? code
local function overwrite_contents(file, data)
  if type(data) == "function" then
    local chunks = {}
    for chunk in data do
      table.insert(chunks, chunk)
    end
    data = chunks
  end
  local content = type(data) == "table" and table.concat(data) or data --[[@as string]]
  local old_size = file.stat.size
  local ok, err, code = file:write(content:sub(old_size + 1), old_size)
  if ok then
    ok, err, code = file:write(content:sub(1, old_size), 0)
  end
  uv.fs_ftruncate(file.fd, ok and #content or old_size)
  return ok, err, code
end

---@param file panto.File
---@param data panto.FileData
---@param options panto.WriteOptions
---@param mode? integer
---@return true? ok
---@return string? err
---@return string? code
local function write_contents(file, data, options, mode)
  local write_data = file.stat.size > 0 and overwrite_contents or file.write
  local ok, err, code = write_data(file, data)
  if not ok then
    return nil, err, code
  end
  if mode then
    uv.fs_fchmod(file.fd, mode)
  end
  if options.durable then
    local synced, sync_err = uv.fs_fsync(file.fd)
    if not synced then
      return file_handle.translate_error(file.path, sync_err)
    end
  end
  return true
end

--- Writes a temporary file and renames it to `target`. Fails with the code "in_place" if only `write_in_place` can work.
---@param target string
---@param old_stat? uv.fs_stat.result
---@param data panto.FileData
---@param options panto.WriteOptions
---@return true? ok
---@return string? err
---@return string? code
local function replace_file(target, old_stat, data, options)
  local mode = options.mode
  if old_stat and not mode then
    mode = old_stat.mode & PERMISSION_BITS
  end
  local temporary_path = ("%s/.panto-%s.tmp"):format(paths.dirname(target), text.generate_random_hex(12))
  local file <close>, open_err, open_code = file_handle.open(temporary_path, "create", mode)
  if not file then
    return nil, open_err, open_code
  elseif old_stat and not uv.fs_fchown(file.fd, old_stat.uid, old_stat.gid) then
    uv.fs_unlink(temporary_path)
    return nil, nil, "in_place"
  end
  local ok, err, code = write_contents(file, data, options, mode)
  if ok then
    ok, err, code = M.rename(temporary_path, target)
  end
  if ok then
    return true
  end
  uv.fs_unlink(temporary_path)
  -- EBUSY means that the file is a mount point.
  return nil, err, code == "EBUSY" and "in_place" or code
end

---@param path string
---@param old_stat? uv.fs_stat.result
---@param data panto.FileData
---@param options panto.WriteOptions
---@return true? ok
---@return string? err
---@return string? code
local function write_in_place(path, old_stat, data, options)
  local file <close>, err, code = file_handle.open(path, "update")
  if not file then
    return nil, err, code
  end
  local is_same_file = old_stat and old_stat.dev == file.stat.dev and old_stat.ino == file.stat.ino
  if options.exact and not is_same_file then
    return nil, path .. ": has been replaced; try again", "ESTALE"
  end
  return write_contents(file, data, options, options.mode)
end

--- Returns false if a rename over `path` would break hard links, replace a special file or bypass a read-only mode.
---@param path string
---@param stat uv.fs_stat.result
---@return boolean?
local function is_replaceable(path, stat)
  return stat.type == "file" and stat.nlink == 1 and uv.fs_access(path, "w") and uv.fs_access(paths.dirname(path), "w")
end

---@param path string The name for error messages.
---@param target string The resolved path, whose directory exists.
---@param data panto.FileData
---@param options panto.WriteOptions
---@return true? ok
---@return string? err
---@return string? code
function M.write_file(path, target, data, options)
  local old_stat = uv.fs_lstat(target)
  if not old_stat or is_replaceable(target, old_stat) then
    local ok, err, code = replace_file(target, old_stat, data, options)
    if ok then
      return true
    elseif code ~= "in_place" then
      -- Name `path` instead of the temporary file.
      return nil, path .. assert(err):match ": [^:]*$", code
    end
  end
  return write_in_place(path, old_stat, data, options)
end

return M
