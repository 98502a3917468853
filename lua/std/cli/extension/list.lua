--- `panto extension list`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local paths = require "std.system.path"
local tables = require "std.util.tables"

local M = {}

---@param source panto.Source
---@return string
local function format_source(source)
  return source.kind == "rock" and "rock:" .. source.path or source.path
end

---@param status panto.EntryStatus
---@return table
local function describe_entry(status)
  local rule = status.rule
  return {
    name = status.name,
    kind = status.entry.handler and "tool" or "extension",
    state = status.state,
    layer = status.source.layer,
    source = format_source(status.source),
    shadows = json.array(tables.map(status.shadows, format_source)),
    rule = rule and {
      effect = rule.allow and "allow" or "deny",
      pattern = rule.pattern,
      layer = rule.layer.name,
      file = rule.layer.file,
    },
    problem = status.problem,
  }
end

---@param entries table[]
---@param cwd string
local function print_entries(entries, cwd)
  local function format_path(path)
    return paths.display(path, cwd)
  end
  local rows = { { "ENTRY", "STATE", "LAYER", "SOURCE", "RULE", "SHADOWS" } }
  for _, entry in ipairs(entries) do
    local rule = entry.rule and ("%s %s (%s)"):format(entry.rule.effect, entry.rule.pattern, entry.rule.layer) or "-"
    local shadows = entry.shadows[1] and table.concat(tables.map(entry.shadows, format_path), ", ") or "-"
    table.insert(rows, { entry.name, entry.state, entry.layer, format_path(entry.source), rule, shadows })
  end
  console.print_table(rows)
end

---@async
---@param options table<string, any>
function M.list_entries(options)
  local config = command_helpers.load_trusted_config(options)
  local report = command_helpers.scan_extensions(config)
  local rank_by_status = {}
  for index, status in ipairs(report.entries) do
    rank_by_status[status] = index
  end
  -- Sort by name, and entries with the same name from the highest rank to the lowest.
  table.sort(report.entries, function(a, b)
    if a.name ~= b.name then
      return a.name < b.name
    end
    return rank_by_status[a] > rank_by_status[b]
  end)
  local entries = json.array(tables.map(report.entries, describe_entry))
  if options.json then
    console.print_json(entries)
  else
    print_entries(entries, config.cwd)
  end
  io.stdout:flush()
  for _, message in ipairs(tables.concat_lists(report.problems, report.conflicts)) do
    console.print_warning(message)
  end
end

return M
