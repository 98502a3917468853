--- Finds, opens and forks persistent sessions.
local async = require "std.system.async"
local fs = require "std.system.fs"
local lazy_require = require "std.util.lazy_require"
local logs = require "std.services.session.log"
local paths = require "std.system.path"
local persistence = require "std.services.session.persistence"
local scheduler = require "std.system.async.scheduler"
local sessions = require "std.services.session"
local tables = require "std.util.tables"
local text = require "std.util.text"
local deferred_message = lazy_require "std.services.session.deferred_message"
local json = lazy_require "std.json"
local search = lazy_require "std.services.session.search"
local session_format = lazy_require "std.services.session.format"

local M = {}

--- In a larger file, only the messages in the model's context are held in memory.
local MAX_EAGER_BYTES <const> = 32 << 20
local CHUNK_BYTES <const> = 32 * 1024
local SLICE_MS <const> = 8
local MAX_LOCK_ATTEMPTS <const> = 50
local LOCK_RETRY_MS <const> = 20
local HEADER_BYTES <const> = 8192

---@class panto.SessionInfo
---@field id string
---@field path string
---@field modified number Unix seconds.
---@field size integer
---@field title? string
---@field cwd? string
---@field created? integer

--- Creates a session with the current branch of `source`. It is persistent if `source` is.
---@param source panto.Session
---@return panto.Session
function M.fork_session(source)
  local fork = sessions.new(source.header.cwd, source:path())
  fork.header.title = source.header.title
  fork.header.forked_from = source.id
  if source.log then
    persistence.attach_log(fork)
    for _, entry in ipairs(fork.entries) do
      fork.log:write_entry(entry)
    end
  end
  return fork
end

---@param cwd? string Selects only the directory with the sessions of `cwd`.
---@return string[]
local function list_session_directories(cwd)
  if cwd then
    return { persistence.get_session_directory(cwd) }
  end
  local root = persistence.get_root_directory()
  return tables.map(fs.list(root) or {}, function(name)
    return root .. "/" .. name
  end)
end

--- Returns the session files, newest first.
---@param cwd? string Selects only the sessions of this working directory.
---@param prefix? string Selects only the ids with this prefix.
---@return panto.SessionInfo[]
local function scan_sessions(cwd, prefix)
  local matches = {}
  for _, directory in ipairs(list_session_directories(cwd)) do
    for _, name in ipairs(fs.list(directory) or {}) do
      local id = name:match "^(.+)%.jsonl$"
      local path = directory .. "/" .. name
      local stat = id and text.starts_with(id, prefix or "") and fs.stat(path)
      if stat and stat.size > 0 then
        matches[#matches + 1] =
          { id = id, path = path, size = stat.size, modified = stat.mtime.sec + stat.mtime.nsec / 1e9 }
      end
    end
  end
  table.sort(matches, function(left, right)
    if left.modified ~= right.modified then
      return left.modified > right.modified
    end
    return left.id < right.id
  end)
  return matches
end

---@param session_path string
---@return string? title Nil unless the session was renamed.
local function read_custom_title(session_path)
  local data = fs.read(logs.get_title_path(session_path), HEADER_BYTES)
  local record = data and json.decode(data, true)
  if type(record) == "table" and type(record.title) == "string" then
    return record.title
  end
end

--- Fills in the fields that come from each file's first line, and returns `matches`.
---@param matches panto.SessionInfo[]
---@return panto.SessionInfo[]
local function read_headers(matches)
  for _, info in ipairs(matches) do
    local file <close> = fs.open(info.path)
    local header = file and session_format.parse_header(file:read(HEADER_BYTES) or "")
    if header then
      info.title = read_custom_title(info.path) or header.title
      info.cwd = header.cwd
      info.created = header.created
    end
  end
  return matches
end

--- Returns the sessions of `cwd`, or all sessions, newest first.
---@param cwd? string
---@return panto.SessionInfo[]
function M.list_sessions(cwd)
  return read_headers(scan_sessions(cwd))
end

--- Returns those sessions of `list_sessions` whose title or messages contain `query`, in any case.
---@async
---@param cwd? string
---@param query string Plain text. Every session contains the empty string.
---@return panto.SessionInfo[]? sessions
---@return string? err
function M.search_sessions(cwd, query)
  if query == "" then
    return M.list_sessions(cwd)
  end
  local ids, err =
    search.find_session_ids(cwd and persistence.get_session_directory(cwd) or persistence.get_root_directory(), query)
  if not ids then
    return nil, err
  end
  return read_headers(tables.filter(scan_sessions(cwd), function(info)
    return ids[info.id]
  end))
end

--- Returns the working directory of the newest session whose id starts with `prefix`.
---@param prefix string
---@return string? cwd
function M.find_session_cwd(prefix)
  local info = read_headers(scan_sessions(nil, prefix))[1]
  return info and info.cwd
end

--- Returns whether the id of any session starts with `prefix`.
---@param prefix string
---@return boolean
function M.is_id_prefix(prefix)
  return scan_sessions(nil, prefix)[1] ~= nil
end

--- Returns the path of the session whose id starts with `id`, or, if `id` is nil, of the latest session of `cwd`.
---@param id? string
---@param cwd string
---@return string? path
---@return string? err
function M.find_session(id, cwd)
  local matches = id and scan_sessions(nil, id) or scan_sessions(cwd)
  if not matches[1] then
    local selector = id and ("with the id %q"):format(id) or "in " .. cwd
    return nil, ("there is no session %s; `panto sessions list --all` lists the saved sessions"):format(selector)
  elseif id and matches[2] then
    return nil,
      ("%q starts %d session ids, such as %s and %s; give more of it"):format(
        id,
        #matches,
        matches[1].id,
        matches[2].id
      )
  end
  return matches[1].path
end

---@param path string
---@param cwd string Used if the header is damaged.
---@return panto.Session? session
---@return string? err
---@return boolean? has_partial_line
local function load_session(path, cwd)
  local file, err = fs.open(path)
  if not file then
    return nil, err
  end
  local reader
  if file.stat.size > MAX_EAGER_BYTES then
    reader = deferred_message.create_reader(file)
  end
  local content, parse_err = session_format.parse_file(function()
    if scheduler.get_time_slice() > SLICE_MS then -- loading a long session must not block input
      async.shield(async.checkpoint)
    end
    return file:read(CHUNK_BYTES)
  end, path, reader)
  if not reader then
    file:close()
  end
  if not content then
    return nil, parse_err
  end
  local header = content.header or sessions.new(cwd).header
  header.id = paths.basename(path):match "^(.*)%.jsonl$"
  header.title = read_custom_title(path) or header.title or ""
  local session = sessions.restore_session(header, content.entries, content.lines)
  session.warnings = content.warnings
  return session, nil, content.has_partial_line
end

--- Loads a session without locking it. Entries that are added to the result are not saved.
---@param path string
---@return panto.Session? session
---@return string? err
function M.read_session(path)
  local session, err = load_session(path, "")
  return session, err
end

--- Retries, because a child that a killed panto had just forked holds the lock until it executes its program.
---@async
---@param file panto.File
---@return boolean
local function acquire_lock(file)
  for _ = 1, MAX_LOCK_ATTEMPTS do
    if file:try_lock() ~= false then
      return true
    end
    async.sleep(LOCK_RETRY_MS)
  end
  return false
end

--- Loads and locks a session in order to resume it. Only one process at a time can have it open.
---@async
---@param path string
---@param cwd string
---@return panto.Session? session
---@return string? err
function M.open_session(path, cwd)
  local file, err = fs.open(path, "append", fs.PRIVATE_FILE)
  if not file then
    return nil, err
  end
  if not async.shield(acquire_lock, file) then
    file:close()
    return nil, path .. ": another panto has this session open; close that one, or start a new session"
  end
  -- The process that held the lock may have written after the file was opened.
  file.stat = fs.stat(path) or file.stat
  local session, load_err, has_partial_line = load_session(path, cwd)
  if not session then
    file:close()
    return nil, load_err
  end
  session.log = logs.new(path, session.header, file, has_partial_line)
  return session
end

return M
