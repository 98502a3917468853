--- Completes the log of a fast, long output after the call has returned. Until then the unmasked text is in a spool
--- file that has no name, so nothing can open it.
local panto = require "panto"

local M = {}

local CHUNK_BYTES <const> = 64 * 1024
local CHUNKS_PER_CHECKPOINT <const> = 16
local HOOK_OPTIONS <const> = { timeout_ms = 600000 }

---@class std.shell.DeferredLogOptions
---@field log panto.File Contains the output so far.
---@field spool panto.File An empty file.
---@field stream panto.MaskingStream The stream and the screen that produced the log so far, with their buffered text.
---@field screen std.shell.Screen
---@field max_bytes integer The limit of the spool.

---@class std.shell.DeferredLog: std.shell.DeferredLogOptions
---@field spooled_bytes integer
---@field is_truncated boolean
local DeferredLog = {}
DeferredLog.__index = DeferredLog

---@param chunk string Unmasked.
function DeferredLog:add_chunk(chunk)
  if self.is_truncated or self.spooled_bytes >= self.max_bytes or not self.spool:write(chunk) then
    self.is_truncated = true
  else
    self.spooled_bytes = self.spooled_bytes + #chunk
  end
end

---@async
---@private
function DeferredLog:mask_spool()
  local log <close> = self.log
  local spool <close> = self.spool
  function self.screen.emit(final_text)
    log:write(final_text)
  end
  for offset = 0, self.spooled_bytes - 1, CHUNK_BYTES do
    if offset % (CHUNK_BYTES * CHUNKS_PER_CHECKPOINT) == 0 then
      panto.async.checkpoint()
    end
    self.screen:push(self.stream:push(spool:read(CHUNK_BYTES, offset) or ""))
  end
  -- A truncated spool may end inside a secret, so its incomplete last line is omitted.
  if not self.is_truncated then
    self.screen:push(self.stream:finish())
  end
  self.screen:finish()
end

--- Starts masking the spool into the log. The next tool call and the end of the turn wait until that is done.
function DeferredLog:start_masking()
  local task = panto.async.spawn(self.mask_spool, self)
  ---@async
  local function wait_for_log()
    task:join()
  end
  for _, event_type in ipairs { "tool_start", "turn_end" } do
    local unregister = panto.ext.on(event_type, wait_for_log, HOOK_OPTIONS)
    task:add_done_callback(function()
      unregister()
    end)
  end
end

---@param options std.shell.DeferredLogOptions
---@return std.shell.DeferredLog?
function M.new(options)
  if not panto.fs.remove(options.spool.path) then
    options.spool:close()
    return nil
  end
  local deferred_log = setmetatable(options, DeferredLog) --[[@as std.shell.DeferredLog]]
  deferred_log.spooled_bytes = 0
  deferred_log.is_truncated = false
  return deferred_log
end

return M
