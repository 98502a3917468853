--- Detects a model that repeats its tool calls without progress during one turn.
local json = require "std.json"
local process = require "std.system.process"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- How often a call may return the same result, with no new call or result in between, until the first warning.
local MAX_REPEATS <const> = 3
--- The same for polls, whose result stays unchanged while a job runs.
local MAX_POLLS <const> = 100
--- The same for consecutive replies whose calls are invalid or fail with a known error, whatever their input.
local MAX_FAILURES <const> = 10
local MAX_WARNINGS <const> = 2

--- Programs that wait, or that query the state of a job which runs elsewhere.
local POLLING_PROGRAMS <const> =
  tables.to_set(text.split("sleep wait ps pgrep kill curl wget gh glab kubectl docker podman systemctl squeue", " "))
--- The same for the words in a tool's name.
local POLLING_TOOL_WORDS <const> = tables.to_set { "poll", "sleep", "status", "wait" }

local WARNING <const> = "[You are repeating tool calls and getting the same results. Repeating them will not help: "
  .. "use the results that you have, try a different approach, or answer now. If you are waiting for a job, sleep for "
  .. "longer between checks. The turn will be stopped if this continues.]"

---@class panto.CallRecord
---@field name string
---@field input any
---@field output string
---@field is_error? boolean
---@field is_invalid boolean The call was rejected before it could run.
---@field writes_files boolean It has an `fs:write:` capability.
---@field commands string[] The shell lines that it ran.

---@class panto.RepetitionDetector
---@field error? table The error that ends the turn, once the model has ignored the warnings.
---@field private seen table<string, true> The digests of this turn's calls, each with its result.
---@field private seen_errors table<string, true> The digests of this turn's error outputs.
---@field private repeat_counts table<string, integer> By digest, since the last new result or poll.
---@field private poll_count integer Since the last new result.
---@field private failure_count integer
---@field private warning_count integer
local Detector = {}
Detector.__index = Detector

---@param source string
---@param pattern string Matches one word.
---@param words table<string, true>
---@return boolean
local function contains_word(source, pattern, words)
  for word in source:gmatch(pattern) do
    if words[word] then
      return true
    end
  end
  return false
end

---@param record panto.CallRecord
---@return boolean
local function is_poll(record)
  if record.is_invalid or record.writes_files then
    return false
  end
  local name_words = record.name:gsub("(%l)(%u)", "%1 %2"):lower()
  return process.has_detached_child()
    or contains_word(name_words, "%l+", POLLING_TOOL_WORDS)
    or contains_word(table.concat(record.commands, "\n"), "[%w_-]+", POLLING_PROGRAMS)
end

--- Returns the digest of the output without the parts that differ between two runs of one command: the number of
--- its log file and, if it failed, durations.
---@param record panto.CallRecord
---@return string
local function hash_output(record)
  local output = record.output:gsub("/command%-%d+%.log", "")
  if record.is_error then
    output = output:gsub("%f[%d.][%d.]+ ?m?s%f[%W]", "")
  end
  return text.sha256(output)
end

---@private
---@param digests table<string, true>
---@return integer repeat_count The lowest count among `digests`.
function Detector:count_repeats(digests)
  local min_count = math.maxinteger
  for digest in pairs(digests) do
    self.repeat_counts[digest] = (self.repeat_counts[digest] or 0) + 1
    min_count = math.min(min_count, self.repeat_counts[digest])
  end
  return min_count
end

--- Records the calls of one reply. Returns a warning for the model if it makes no progress.
---@param records panto.CallRecord[]
---@return string? warning
function Detector:add_reply(records)
  local digests = {}
  local has_new_result = false
  local has_poll = false
  local only_known_failures = true
  for _, record in ipairs(records) do
    local output_digest = hash_output(record)
    local digest = text.sha256(("%s\0%s\0%s"):format(record.name, json.try_encode(record.input), output_digest))
    has_new_result = has_new_result or not self.seen[digest]
    has_poll = has_poll or is_poll(record)
    if not (record.is_invalid or record.is_error and self.seen_errors[output_digest]) then
      only_known_failures = false
    end
    if record.is_error then
      self.seen_errors[output_digest] = true
    end
    digests[digest] = true
    self.seen[digest] = true
  end

  if has_new_result or has_poll then
    self.repeat_counts = {}
  end
  if has_new_result then
    self.poll_count = 0
  end
  if has_poll then
    self.poll_count = self.poll_count + 1
  end
  if only_known_failures and not has_poll then
    self.failure_count = self.failure_count + 1
  else
    self.failure_count = 0
  end
  local repeat_count = self:count_repeats(digests)
  if repeat_count < MAX_REPEATS and self.poll_count < MAX_POLLS and self.failure_count < MAX_FAILURES then
    if has_new_result then
      self.warning_count = 0
    end
    return nil
  end
  self.warning_count = self.warning_count + 1
  if self.warning_count > MAX_WARNINGS then
    local template = "stopped because the model kept repeating tool calls (%s) with the same results after %d warnings; "
      .. "rephrase the prompt or use another model"
    local err = { code = "repetition", message = template:format(text.summary(records[1].name, 64), MAX_WARNINGS) }
    self.error = setmetatable(err, {
      __tostring = function()
        return err.message
      end,
    })
  end
  return WARNING
end

---@return panto.RepetitionDetector
function M.new()
  local state =
    { seen = {}, seen_errors = {}, repeat_counts = {}, poll_count = 0, failure_count = 0, warning_count = 0 }
  return setmetatable(state, Detector)
end

return M
