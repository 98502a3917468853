--- Formats the paths of a restore for the user.
local panto = require "panto"

local M = {}

local MAX_LINES <const> = 200
local MAX_SUMMARIZED_PATHS <const> = 3
local OMISSION_LABELS <const> = {
  ignored = "ignored",
  withheld = "private",
  skipped = "version control",
  large = "over the size limit",
  excess = "over the limit on files",
  deep = "nested too deeply",
  special = "not a regular file",
  unreadable = "unreadable",
  foreign = "changed by another panto",
}

M.CAUSE_LABELS = { unknown = "unknown origin", conflict = "also changed outside the turn" }

---@param reason string
---@return string
function M.format_omission(reason)
  return OMISSION_LABELS[reason] or reason
end

--- Returns the path on one line, whatever characters it contains.
---@param item { path: string, old: panto.FileState?, new: panto.FileState? }
---@param project? panto.UndoProject Paths inside it are shown relative to its root, if the agent works in it.
---@return string
function M.format_path(item, project)
  local path = item.path
  if project then
    path = panto.path.display(path, panto.path.inside(project.cwd, project.root) and project.root)
  end
  local state = item.new or item.old or {}
  local suffix = state.kind == "folder" and "/" or ""
  return (panto.text.inert(path):gsub("\n", "␊")) .. suffix
end

--- Names the first few of `changes`, whose `old` states were omitted.
---@param changes panto.FileChange[]
---@return string
function M.summarize_omissions(changes)
  local labels = {}
  for index = 1, math.min(#changes, MAX_SUMMARIZED_PATHS) do
    labels[index] = ("%s (%s)"):format(M.format_path(changes[index]), M.format_omission(changes[index].old.reason))
  end
  local summary = table.concat(labels, ", ")
  if #changes > #labels then
    return ("%s and %d more"):format(summary, #changes - #labels)
  end
  return summary
end

---@param item panto.RestoreItem
---@return string
local function get_action(item)
  if item.repository then
    return "recover"
  elseif not item.new then
    return "delete"
  elseif not item.old then
    return "recreate"
  elseif item.old.kind == item.new.kind and (item.old.id == item.new.id or item.old.kind == "folder") then
    return "chmod"
  end
  return "revert"
end

---@param item panto.RestoreItem
---@param project panto.UndoProject
---@return string
function M.format_item(item, project)
  local line = ("%-10s  %s"):format(get_action(item), M.format_path(item, project))
  if item.cause then
    return ("%s  (%s)"):format(line, M.CAUSE_LABELS[item.cause])
  elseif item.is_merged then
    return line .. "  (other edits to it stay)"
  end
  return line
end

--- Joins `lines`, truncated to MAX_LINES.
---@param lines string[]
---@return string
function M.join_lines(lines)
  local joined = table.concat(lines, "\n", 1, math.min(#lines, MAX_LINES))
  if #lines > MAX_LINES then
    return ("%s\n… and %d more"):format(joined, #lines - MAX_LINES)
  end
  return joined
end

--- Joins the non-empty `sections` with line feeds.
---@param sections string[]
---@return string
function M.join_sections(sections)
  local present_sections = {}
  for _, section in ipairs(sections) do
    if section ~= "" then
      table.insert(present_sections, section)
    end
  end
  return table.concat(present_sections, "\n")
end

--- Lists the paths that the plan changes.
---@param plan panto.RestorePlan
---@param selection table<integer, boolean>
---@return string
function M.format_changes(plan, selection)
  local lines = {}
  for index, item in ipairs(plan:list_items(selection)) do
    lines[index] = M.format_item(item, plan.project)
  end
  return lines[1] and M.join_lines(lines) or "No file will change."
end

--- Lists the optional items that `selection` lacks, with their numbers. Returns "" if there are none.
---@param plan panto.RestorePlan
---@param selection table<integer, boolean>
---@return string
function M.format_unselected(plan, selection)
  local lines = {}
  for index, item in ipairs(plan.optional_items) do
    if not selection[index] then
      table.insert(lines, ("%3d  %s"):format(index, M.format_item(item, plan.project)))
    end
  end
  return lines[1] and "Kept unless selected:\n" .. M.join_lines(lines) or ""
end

--- Lists what the plan cannot or does not restore. Returns "" if there is nothing.
---@param plan panto.RestorePlan
---@return string
function M.format_notes(plan)
  local lines = { plan.head_message }
  for _, err in ipairs(plan.errors) do
    table.insert(lines, "Some files cannot be restored: " .. err)
  end
  for _, group in ipairs { { "not restored", plan.uncovered_items }, { "skipped", plan.skipped_items } } do
    for _, item in ipairs(group[2]) do
      local path = M.format_path(item, plan.project)
      table.insert(lines, ("%s  %s (%s)"):format(group[1], path, M.format_omission(item.omission)))
    end
  end
  return M.join_lines(lines)
end

return M
