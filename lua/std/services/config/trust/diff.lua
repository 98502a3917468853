--- Compares a project with its trust record, and formats the differences for the user to review.
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local report = lazy_require "std.services.config.report"

local M = {}

local MAX_CHANGES_IN_ERROR <const> = 20
local DETAIL_INDENT <const> = "           "

---@class panto.TrustChange
---@field path string A file, or a config file and a key.
---@field change "new"|"changed"|"removed"
---@field detail? string The settings, one on each line and with secrets masked; or the target of a symlink.

---@param item panto.TrustItem
---@return string?
local function format_detail(item)
  if not item.setting then
    return item.symlink_target and "a symlink to " .. item.symlink_target
  end
  local rows = report.flatten_settings(item.setting.value, item.setting.path)
  return table.concat(tables.map(rows, report.format_row), "\n")
end

--- Returns an empty list if the user need not be asked.
---@param scan panto.TrustScan
---@param record? panto.TrustRecord
---@param include_quiet? boolean Also list the items that are omitted without asking.
---@return panto.TrustChange[]
function M.list_changes(scan, record, include_quiet)
  local recorded_items = record and record.items or {}
  local changes = {}
  local needs_trust = false
  for _, name in ipairs(tables.list_keys(scan.items)) do
    local item = scan.items[name]
    local recorded = recorded_items[name]
    local is_unchanged = recorded and recorded.digest == item.digest
    needs_trust = needs_trust or not item.quiet
    if not is_unchanged and (include_quiet or not item.quiet) then
      table.insert(changes, { path = name, change = recorded and "changed" or "new", detail = format_detail(item) })
    end
  end
  -- A removal can change what the remaining items do, as when a tool loses its guard.
  if needs_trust then
    for _, name in ipairs(tables.list_keys(recorded_items)) do
      if not (scan.items[name] or recorded_items[name].quiet) then
        table.insert(changes, { path = name, change = "removed" })
      end
    end
  end
  return changes
end

--- Returns an indented line for each change, followed by its detail.
---@param changes panto.TrustChange[]
---@param max_count? integer
---@return string
function M.format_changes(changes, max_count)
  local lines = {}
  for index, change in ipairs(changes) do
    if max_count and index > max_count then
      table.insert(lines, ("  and %d more"):format(#changes - max_count))
      break
    end
    table.insert(lines, ("  %-8s %s"):format(change.change, (change.path:gsub("\n", "␊"))))
    if change.detail then
      table.insert(lines, DETAIL_INDENT .. change.detail:gsub("\n", "\n" .. DETAIL_INDENT))
    end
  end
  return table.concat(lines, "\n")
end

---@param scan panto.TrustScan
---@param changes panto.TrustChange[]
---@return panto.ConfigError
function M.create_untrusted_error(scan, changes)
  local template = "%s/.panto could run code or redirect your keys, and you have not trusted this:\n%s\n"
    .. "Review it, then run `panto trust`. For one run, --trust uses it and --no-trust omits it."
  return {
    code = "untrusted",
    message = template:format(scan.directory, M.format_changes(changes, MAX_CHANGES_IN_ERROR)),
    changes = changes,
    scan = scan,
  }
end

return M
