--- Appends a session's lines to its file. The file is created with the first message, and locked while open.
local fs = require "std.system.fs"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local system = require "panto.kernel.system"
local uv = require "luv"

local thread_jobs = lazy_require "std.system.async.thread_jobs"

local M = {}

--- Returns the file that overrides the header's title. A session file is only appended to, and a list reads only its start.
---@param session_path string
---@return string
function M.get_title_path(session_path)
  return (session_path:gsub("%.jsonl$", ".title.json"))
end

---@class panto.SessionLog
---@field path string
---@field write_error? string The reason why the latest lines are only in memory.
---@field private header panto.SessionHeader
---@field private file? panto.File
---@field private pending string[] Unwritten lines; a failed write is retried with the next one.
---@field private size integer
---@field private unsynced boolean
---@field private first_sync? panto.kernel.Job
local Log = {}
Log.__index = Log

---@private
---@return true? ok
---@return string? err
function Log:create_file()
  local directory = paths.dirname(self.path)
  local file, err, code = fs.open(self.path, "create", fs.PRIVATE_FILE)
  if code == "ENOENT" then
    local ok, mkdir_err = fs.mkdir(paths.dirname(directory), fs.PRIVATE_DIRECTORY)
    if not ok then
      return nil, mkdir_err
    end
    fs.mkdir(directory, fs.PRIVATE_DIRECTORY)
    file, err = fs.open(self.path, "create", fs.PRIVATE_FILE)
  end
  if not file then
    return nil, err
  end
  file:try_lock()
  self.file = file
  table.insert(self.pending, 1, json.encode(self.header) .. "\n")
  return true
end

--- Writes the pending lines, unless the session has no message yet.
function Log:flush()
  if not (self.header.title and self.pending[1]) then
    return
  end
  local is_new = not self.file
  if is_new then
    local created, create_err = self:create_file()
    if not created then
      self.write_error = create_err
      return
    end
  end
  local data = #self.pending == 1 and self.pending[1] or table.concat(self.pending)
  local ok, err = self.file:write(data)
  if ok then
    self.pending = {}
    self.size = self.size + #data
    self.unsynced = true
  else
    uv.fs_ftruncate(self.file.fd, self.size)
  end
  if is_new then
    -- Syncing a new file and its directory entry is slow, so it starts now and overlaps with the model request.
    self.first_sync = system.sync_paths { self.path, paths.dirname(self.path) }
  end
  self.write_error = err
end

---@param entry panto.SessionEntry
function Log:write_entry(entry)
  table.insert(self.pending, json.encode(entry) .. "\n")
  self:flush()
end

---@param title string
---@return true? ok
---@return string? err
function Log:write_title(title)
  if self.size > 0 then
    local ok, err = fs.write(M.get_title_path(self.path), json.encode { title = title }, { mode = fs.PRIVATE_FILE })
    if not ok then
      return nil, err
    end
  end
  self.header.title = title
  return true
end

---@async
function Log:sync()
  self:flush()
  if not (self.file and self.unsynced) then
    return
  end
  local sync_jobs = { system.sync_paths { self.path }, self.first_sync }
  self.unsynced = false
  self.first_sync = nil
  for _, job in ipairs(sync_jobs) do
    local synced, err = thread_jobs.await_result(job)
    if not synced then
      self.write_error = ("%s: %s"):format(self.path, err)
    end
  end
end

function Log:close()
  self:flush()
  if self.file then
    self.file:close()
    self.file = nil
  end
end

---@param path string
---@param header panto.SessionHeader
---@param file? panto.File The locked file of a session that exists.
---@param has_partial_line? boolean The file's last line has no newline.
---@return panto.SessionLog
function M.new(path, header, file, has_partial_line)
  local size = file and file.stat.size or 0
  local pending = has_partial_line and { "\n" } or {}
  return setmetatable({ path = path, header = header, file = file, size = size, pending = pending }, Log)
end

return M
