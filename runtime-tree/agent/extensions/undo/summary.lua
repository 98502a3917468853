--- Summarizes the file changes of a turn in one notice, whichever tool made them.
local prefix = (...):match "^(.*)%."
local diff = require(prefix .. ".diff")
local panto = require "panto"
local records = require(prefix .. ".records")

local M = {}

local MAX_NAMED_FILES <const> = 3

--- Returns the summary of the last turn, or nil if it changed no file.
---@async
---@param ctx panto.Context
---@return string?
function M.summarize_last_turn(ctx)
  local _, history = records.find_last_turn(ctx.session)
  local counts = diff.count_changes(ctx, history)
  local paths = counts.paths
  if not paths[1] then
    return nil
  end
  local names = table.concat(paths, ", ", 1, math.min(#paths, MAX_NAMED_FILES))
  if #paths > MAX_NAMED_FILES then
    names = ("%s and %d more"):format(names, #paths - MAX_NAMED_FILES)
  end
  local line_counts = ("%s+%d -%d"):format(counts.is_partial and "at least " or "", counts.added, counts.removed)
  return ("%s changed, %s: %s (/diff turn)"):format(panto.text.format_count(#paths, "file"), line_counts, names)
end

return M
