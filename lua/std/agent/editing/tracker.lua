--- Tracks the version of each file that the model last saw, so that a tool does not overwrite an external change.
--- The records are session state: they survive a resume and follow the session's tree.
local attribution = require "std.agent.editing.attribution"
local masking = require "std.agent.masking"
local paths = require "std.system.path"
local system = require "panto.kernel.system"
local uv = require "luv"
local versions = require "std.agent.editing.version"

local M = {}

local FILE_KEY <const> = "std.file:"
local COMMAND_KEY <const> = "std.command:"
-- File timestamps come from a clock that lags by up to one scheduler tick.
local CLOCK_LAG_MS <const> = 4
local MISSING <const> = "missing"
local EMPTY_VERSION <const> = { digest = MISSING, line_hashes = "" }

---@class panto.FileRecord: panto.FileVersion
---@field reply_id? integer The reply whose result revealed this version. That reply's calls were made without it.

---@return number
local function get_time_ms()
  local seconds, microseconds = uv.gettimeofday()
  return seconds * 1000 + microseconds / 1000
end

---@param session panto.Session
---@return integer?
local function get_reply_id(session)
  local messages = session.view.messages
  for index = #messages, 1, -1 do
    if messages[index].role == "assistant" then
      return session.view.entry_ids[index]
    end
  end
end

---@param session panto.Session
---@param path string
---@return panto.FileRecord?
local function get_record(session, path)
  return session.view.state[FILE_KEY .. path]
end

---@param session panto.Session
---@return string[]
local function list_recorded_paths(session)
  local recorded_paths = {}
  for key in pairs(session.view.state) do
    if key:sub(1, #FILE_KEY) == FILE_KEY then
      table.insert(recorded_paths, key:sub(#FILE_KEY + 1))
    end
  end
  return recorded_paths
end

--- Returns whether the file at `path` was created or changed during the conversation, and outside its commands.
---@param session panto.Session
---@param path string
---@return boolean
local function has_external_timestamp(session, path)
  local function is_external(timestamp)
    local time_ms = timestamp.sec * 1000 + timestamp.nsec / 1e6
    if time_ms <= (session.header.started_ms or (session.header.created + 1) * 1000) then
      return false
    end
    for key, interval in pairs(session.view.state) do
      if key:sub(1, #COMMAND_KEY) == COMMAND_KEY and interval[1] <= time_ms and time_ms <= interval[2] then
        return false
      end
    end
    return true
  end
  local stat = uv.fs_stat(path)
  return stat ~= nil and (is_external(stat.ctime) or is_external(stat.birthtime))
end

--- One file, as it is now and as the model last saw it.
---@class panto.TrackedFile
---@field is_stale boolean The file has a change that the model has not seen.
---@field was_seen boolean The model has seen a version of the file.
---@field package ctx panto.Context
---@field package path string
---@field package digest string
---@field package content? string
---@field package record? panto.FileRecord
local TrackedFile = {}
TrackedFile.__index = TrackedFile

--- Compares the file at `path` with the version that the model last saw. A file that it never saw is stale if
--- someone else created or changed it during the conversation.
---@param ctx panto.Context
---@param path string
---@return panto.TrackedFile
function M.inspect_file(ctx, path)
  local file = setmetatable({ ctx = ctx, path = paths.resolve(path, ctx.cwd) }, TrackedFile)
  local digest, content = versions.read_digest(file.path)
  file.digest = digest or MISSING
  file.content = content
  file.record = get_record(ctx.session, file.path)
  file.was_seen = file.record ~= nil
  if file.record then
    file.is_stale = file.record.digest ~= file.digest
  else
    file.is_stale = digest ~= nil and content ~= "" and has_external_timestamp(ctx.session, file.path)
  end
  return file
end

--- Records the inspected content as seen.
---@package
---@param reply_id? integer
function TrackedFile:save_version(reply_id)
  self.is_stale = false
  if (self.record and self.record.digest == self.digest) or not utf8.len(self.path) then
    return
  end
  ---@type panto.FileRecord
  local record = { digest = self.digest, line_hashes = self.digest == MISSING and "" or nil }
  if self.content then
    record = versions.compute_version(self.content) --[[@as panto.FileRecord]]
  end
  record.reply_id = reply_id
  self.ctx.session:set(FILE_KEY .. self.path, record)
  self.record = record
end

--- Returns whether the model's current reply was written before it could see the recorded version.
---@package
---@return boolean
function TrackedFile:is_pending()
  local reply_id = self.record and self.record.reply_id
  return reply_id ~= nil and reply_id == get_reply_id(self.ctx.session)
end

--- Returns whether the file differs from the recorded version in formatting alone.
---@package
---@return boolean
function TrackedFile:is_reformatted()
  local recorded_digest = self.record and self.record.unformatted_digest
  return self.content ~= nil and recorded_digest == versions.hash_unformatted(self.content)
end

--- Returns the unseen changes as line ranges. There are none if the file was never seen or is too large to compare.
---@package
---@return panto.Hunk[]
function TrackedFile:find_hunks()
  if not (self.is_stale and self.record) then
    return {}
  end
  return versions.compare_content(self.record, self.content) or {}
end

--- Records that the model is shown the lines `first_line` to `last_line`. A change outside them stays unseen.
---@param first_line integer
---@param last_line number `math.huge` for the end of the file.
function TrackedFile:mark_read(first_line, last_line)
  for _, hunk in ipairs(self:find_hunks()) do
    if hunk.new.index < first_line or hunk.new.index + hunk.new.count - 1 > last_line then
      return
    end
  end
  self:save_version(self.is_stale and get_reply_id(self.ctx.session) or nil)
end

--- Returns whether an unseen change touches a range of `line_ranges`, which are sorted `{ first, last }` pairs.
---@param line_ranges integer[][]
---@return boolean
function TrackedFile:has_change_in(line_ranges)
  local index = 1
  for _, hunk in ipairs(self:find_hunks()) do
    while line_ranges[index] and line_ranges[index][2] < hunk.new.index do
      index = index + 1
    end
    if line_ranges[index] and line_ranges[index][1] < hunk.new.index + hunk.new.count then
      return true
    end
  end
  return false
end

--- Returns the unseen change as text for the model, and records it as seen from the next reply on.
---@return string
function TrackedFile:report_change()
  local report
  if self.digest == MISSING then
    report = "It was deleted since you last saw it."
  elseif not self.ctx.permissions:allows("fs:read:" .. self.path) then
    report = "It was changed by someone else, and you have no permission to read it."
  else
    local heading = self.record and "It was changed by someone else since you last saw it:\n"
      or "It was created or changed by someone else during this conversation, and you have not read it:\n"
    local messages = self.ctx.session.view.messages
    report = heading
      .. versions.format_change(self.record or EMPTY_VERSION, self.content, messages, function(content)
        return masking.get_masker(self.ctx.agent):redact(content, self.path)
      end)
  end
  self:save_version(get_reply_id(self.ctx.session))
  return report
end

--- Returns the reason that replacing the complete file would discard a change, or nil if it would not.
---@return string?
function TrackedFile:check_overwrite()
  if self.is_stale then
    return "Send the write again with this change included, or use edit. " .. self:report_change()
  elseif self:is_pending() then
    return "An earlier result of this reply shows a change to it. Send the write again with that change included."
  end
end

--- Records the file's content after the current call wrote it. A stale file stays stale.
function TrackedFile:mark_written()
  if not self.is_stale then
    M.inspect_file(self.ctx, self.path):save_version(self.record and self.record.reply_id)
  end
end

--- Records `version` as seen, for a file that is attached to a prompt.
---@param session panto.Session
---@param path string A real path.
---@param version panto.FileVersion
function M.mark_attached(session, path, version)
  if utf8.len(path) then
    session:set(FILE_KEY .. path, version)
  end
end

--- Attributes to the agent what changes until the returned function is called: in `written_paths`, or without them
--- in any file that `command` is expected to change or that was only reformatted. A file that already has an unseen
--- change stays stale.
---@param ctx panto.ToolContext
---@param written_paths? string[]
---@param command? string
---@return fun() stop_tracking
function M.track_changes(ctx, written_paths, command)
  local fingerprints = {}
  for _, path in ipairs(written_paths or list_recorded_paths(ctx.session)) do
    if not M.inspect_file(ctx, path).is_stale then
      fingerprints[path] = system.get_fingerprint(path, true) or MISSING
    end
  end
  local start_ms = get_time_ms() - CLOCK_LAG_MS
  return function()
    if not written_paths then
      ctx.session:set(("%s%d:%s"):format(COMMAND_KEY, start_ms // 1, ctx.id), { start_ms, get_time_ms() })
    end
    for path, fingerprint in pairs(fingerprints) do
      if (system.get_fingerprint(path, true) or MISSING) ~= fingerprint then
        local file = M.inspect_file(ctx, path)
        if not command or file:is_reformatted() or attribution.is_expected_change(command, path) then
          file:save_version(file.record and file.record.reply_id)
        end
      end
    end
  end
end

return M
