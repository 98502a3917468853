--- Cleans and masks a command's output, reports it as progress, and retains its start and end in bounded memory. A
--- long output also goes to a log file.
local prefix = (...):match "^(.*)%.capture$"
local escapes = require(prefix .. ".escapes")
local panto = require "panto"
local deferred_logs = panto.lazy_require(prefix .. ".deferred_log")
local screens = require(prefix .. ".screen")

local M = {}

local HEAD_BYTES <const> = 4 * 1024
local TAIL_BYTES <const> = 26 * 1024
local MAX_LOG_BYTES <const> = 64 << 20
-- Up to this size, all the output is masked as it arrives.
local MAX_INLINE_BYTES <const> = 1 << 20
local PROGRESS_INTERVAL_MS <const> = 50
local PROGRESS_BYTES <const> = 4096
-- The backlog may start inside a secret, so it extends well beyond the part that is shown.
local MIN_BACKLOG_BYTES <const> = 4 * TAIL_BYTES

--- Creates a private file in this run's temporary directory.
---@param ctx panto.ToolContext
---@param extension string
---@return panto.File? file
---@return string? err
function M.create_temporary_file(ctx, extension)
  local directory, err = ctx.permissions:scratch()
  if not directory then
    return nil, "cannot create a temporary directory: " .. tostring(err)
  end
  for index = 1, math.maxinteger do
    local path = ("%s/command-%d.%s"):format(directory, index, extension)
    local file, open_error, code = panto.fs.open(path, "create", panto.fs.PRIVATE_FILE)
    if code ~= "EEXIST" then
      return file, open_error
    end
  end
end

--- The most recent chunks of a stream.
---@class std.shell.ChunkQueue
---@field [integer] string
---@field byte_count integer

--- Appends `chunk`, and drops the oldest chunks while at least `min_bytes` remain, if there are twice as many.
---@param queue std.shell.ChunkQueue
---@param chunk string
---@param min_bytes integer
local function enqueue_chunk(queue, chunk, min_bytes)
  queue[#queue + 1] = chunk
  queue.byte_count = queue.byte_count + #chunk
  if queue.byte_count <= 2 * min_bytes then
    return
  end
  local first_index = 1
  local dropped_bytes = 0
  while queue.byte_count - dropped_bytes - #queue[first_index] >= min_bytes do
    dropped_bytes = dropped_bytes + #queue[first_index]
    first_index = first_index + 1
  end
  table.move(queue, first_index, #queue + first_index - 1, 1)
  queue.byte_count = queue.byte_count - dropped_bytes
end

---@class std.shell.Capture
---@field private ctx panto.ToolContext
---@field private masker panto.Masker
---@field private escape_filter std.shell.EscapeFilter
---@field private screen std.shell.Screen
---@field private stream panto.MaskingStream
---@field private backlog std.shell.ChunkQueue Output past `MAX_INLINE_BYTES` that has not been masked yet.
---@field private has_gap boolean Output was dropped from the backlog since it was last masked.
---@field private received_bytes integer
---@field private deferred_log? std.shell.DeferredLog Replaces `log` once output arrives too fast to be masked inline.
---@field private tail std.shell.ChunkQueue
---@field private total_bytes integer
---@field private head? string Set once the output is too long to retain completely.
---@field private log? panto.File
---@field private logged_bytes integer
---@field private progress string Not yet reported.
---@field private cancel_timer? fun()
local Capture = {}
Capture.__index = Capture

---@private
---@param data string
function Capture:write_log(data)
  local is_contiguous = self.logged_bytes + #data == self.total_bytes
  if self.log and is_contiguous and self.logged_bytes < MAX_LOG_BYTES and self.log:write(data) then
    self.logged_bytes = self.total_bytes
  end
end

---@private
---@param masked_text string
function Capture:retain_text(masked_text)
  self.total_bytes = self.total_bytes + #masked_text
  if self.head then
    self:write_log(masked_text)
  elseif self.total_bytes > HEAD_BYTES + TAIL_BYTES then
    local full_text = table.concat(self.tail) .. masked_text
    self.head = panto.text.head(full_text, HEAD_BYTES)
    self.log = M.create_temporary_file(self.ctx, "log")
    self:write_log(full_text)
  end
  enqueue_chunk(self.tail, masked_text, HEAD_BYTES + TAIL_BYTES)
end

---@private
---@param masked_text string
function Capture:append_masked(masked_text)
  if masked_text == "" then
    return
  end
  self.screen:push(masked_text)
  self.progress = #masked_text > PROGRESS_BYTES and masked_text
    or panto.text.tail(self.progress .. masked_text, PROGRESS_BYTES)
end

--- Replaces the masking stream and the screen with empty ones.
---@package
function Capture:reset_pipeline()
  self.stream = self.masker:create_stream()
  self.screen = screens.new(function(final_text)
    self:retain_text(final_text)
  end)
end

--- Passes the log, the masking stream, the screen and the backlog to a deferred log.
---@private
function Capture:defer_log()
  local log = self.log
  local spool = log and self.logged_bytes < MAX_LOG_BYTES and M.create_temporary_file(self.ctx, "spool")
  if log and spool then
    local max_bytes = MAX_LOG_BYTES - self.logged_bytes
    self.deferred_log =
      deferred_logs.new { log = log, spool = spool, stream = self.stream, screen = self.screen, max_bytes = max_bytes }
  end
  if self.deferred_log then
    self.log = nil
    self.deferred_log:add_chunk(table.concat(self.backlog))
  end
end

--- Adds `chunk` to the backlog, of which only the end is masked for the result.
---@private
---@param chunk string
function Capture:extend_backlog(chunk)
  local is_full = self.backlog.byte_count + #chunk > 2 * MIN_BACKLOG_BYTES
  if is_full and not (self.has_gap or self.deferred_log) and self.logged_bytes == self.total_bytes then
    self:defer_log()
  end
  if self.deferred_log then
    self.deferred_log:add_chunk(chunk)
  end
  self.has_gap = self.has_gap or is_full
  enqueue_chunk(self.backlog, chunk, MIN_BACKLOG_BYTES)
end

---@private
function Capture:mask_backlog()
  local raw_text = table.concat(self.backlog)
  self.backlog = { byte_count = 0 }
  if self.has_gap then
    self.has_gap = false
    -- The first line may start inside a secret.
    raw_text = raw_text:sub((raw_text:sub(1, TAIL_BYTES):find "[\r\n]" or TAIL_BYTES) + 1)
    self.total_bytes = self.received_bytes - #raw_text
    self.tail = { byte_count = 0 }
    self:reset_pipeline()
  end
  self:append_masked(self.stream:push(raw_text))
end

--- Reports the latest output, in complete characters.
---@private
function Capture:report_progress()
  self.cancel_timer = nil
  self:mask_backlog()
  self:append_masked(self.stream:flush())
  local progress = panto.text.tail(self.progress, PROGRESS_BYTES)
  self.progress = progress:sub(-3):match "[\xC2-\xF4][\x80-\xBF]*$" or ""
  if #progress > #self.progress then
    self.ctx.progress(progress:sub(1, #progress - #self.progress))
  end
end

---@param chunk string
function Capture:add_chunk(chunk)
  chunk = self.escape_filter:push(chunk)
  self.received_bytes = self.received_bytes + #chunk
  if self.total_bytes < MAX_INLINE_BYTES then
    self:append_masked(self.stream:push(chunk))
  else
    self:extend_backlog(chunk)
  end
  if not self.cancel_timer then
    self.cancel_timer = panto.async.after(PROGRESS_INTERVAL_MS, function()
      self:report_progress()
    end)
  end
end

--- Closes the log or starts completing it, and returns the sentence that names it.
---@private
---@return string
function Capture:finish_log()
  local log = self.log
  local logged_bytes = self.logged_bytes
  local is_complete = logged_bytes == self.total_bytes
  if self.deferred_log then
    log = self.deferred_log.log
    logged_bytes = logged_bytes + self.deferred_log.spooled_bytes
    is_complete = not self.deferred_log.is_truncated
    self.deferred_log:start_masking()
  elseif log then
    log:close()
  else
    return ""
  end
  if is_complete then
    return " The full output is in " .. log.path
  end
  return (" The first %s are in %s"):format(panto.text.format_byte_size(logged_bytes), log.path)
end

--- Stops progress reports, and returns the output for the model.
---@return string
function Capture:finish_output()
  if self.cancel_timer then
    self.cancel_timer()
  end
  self:mask_backlog()
  self:append_masked(self.stream:finish())
  self.screen:finish()
  local retained_text = table.concat(self.tail)
  if not self.head then
    return retained_text
  end
  local tail = panto.text.tail(retained_text, TAIL_BYTES)
  local log_note = self:finish_log()
  local omitted_size = panto.text.format_byte_size(self.total_bytes - #self.head - #tail)
  local total_size = panto.text.format_byte_size(self.total_bytes)
  return ("%s\n[%s of the output's %s omitted here.%s]\n%s"):format(self.head, omitted_size, total_size, log_note, tail)
end

---@param ctx panto.ToolContext
---@return std.shell.Capture
function M.new(ctx)
  local capture = setmetatable({
    ctx = ctx,
    escape_filter = escapes.create_filter(),
    masker = panto.secrets.get_masker(ctx),
    backlog = { byte_count = 0 },
    has_gap = false,
    received_bytes = 0,
    tail = { byte_count = 0 },
    total_bytes = 0,
    logged_bytes = 0,
    progress = "",
  }, Capture)
  capture:reset_pipeline()
  return capture
end

return M
