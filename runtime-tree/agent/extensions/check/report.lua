--- Describes the result of a check to the user, to the model and in events.
local panto = require "panto"

local M = {}

local MAX_LISTED_PATHS <const> = 8
local MAX_ERROR_OUTPUT_BYTES <const> = 2000
local ORIGINAL_STATUS_TEXTS <const> = {
  passed = "The check also passes with the original versions.",
  failed = "The check FAILS with the original versions.",
  unknown = "The check could not be run with the original versions.",
}

---@class std.check.Result: std.check.Run
---@field command string
---@field project std.check.Project
---@field snapshot_id? string The files that the result applies to.
---@field is_stale? boolean
---@field test_changes? panto.FileChange[] The turn's changes to tests and to the check's configuration.
---@field original_status? "passed"|"failed"|"unknown"

---@param change panto.FileChange
---@return string
local function get_change_kind(change)
  if not change.old then
    return "added"
  end
  return change.new and "modified" or "deleted"
end

---@param changes panto.FileChange[]
---@return string
local function describe_changes(changes)
  local descriptions = {}
  for index = 1, math.min(#changes, MAX_LISTED_PATHS) do
    descriptions[index] = ("%s (%s)"):format(changes[index].path, get_change_kind(changes[index]))
  end
  if #changes > MAX_LISTED_PATHS then
    table.insert(descriptions, ("and %d more"):format(#changes - MAX_LISTED_PATHS))
  end
  return table.concat(descriptions, ", ")
end

---@param result std.check.Result
---@return string
function M.format_summary(result)
  local status_text = result.failure and ("failed (%s)"):format(result.failure) or "passed"
  local sentences = { ("The check `%s` %s."):format(result.command, status_text) }
  if result.is_stale then
    table.insert(sentences, "Files changed while it ran.")
  end
  if result.test_changes then
    table.insert(
      sentences,
      ("This turn changed tests or their configuration: %s."):format(describe_changes(result.test_changes))
    )
  end
  if result.original_status then
    table.insert(sentences, ORIGINAL_STATUS_TEXTS[result.original_status])
  end
  return panto.text.to_valid_utf8(table.concat(sentences, " "))
end

--- Returns the summary, followed by the end of the output.
---@param result std.check.Result
---@return string
function M.format_failure(result)
  return panto.text.trim(M.format_summary(result) .. "\n" .. panto.text.tail(result.output, MAX_ERROR_OUTPUT_BYTES))
end

---@param result std.check.Result
---@param round integer
---@param max_rounds integer
---@return string
function M.format_prompt(result, round, max_rounds)
  local template = "[The check `%s` failed (%s). Fix the cause without weakening tests; attempt %d of %d.]\n"
    .. "<output>\n%s\n</output>"
  return template:format(result.command, result.failure, round, max_rounds, panto.text.trim(result.output))
end

--- Returns the `check` field of the turn's `result` or `error` event.
---@param result std.check.Result
---@param round_count integer
---@return table
function M.build_event_field(result, round_count)
  local changed_tests = panto.json.array {}
  for index, change in ipairs(result.test_changes or {}) do
    changed_tests[index] = { path = panto.text.to_valid_utf8(change.path), change = get_change_kind(change) }
  end
  return {
    status = result.status,
    command = panto.secrets.redact(result.command),
    exit_code = result.exit_code,
    rounds = round_count,
    stale = result.is_stale == true,
    changed_tests = changed_tests,
    original_status = result.original_status,
    output = result.failure and result.output,
  }
end

return M
