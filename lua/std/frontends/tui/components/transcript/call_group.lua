--- Consecutive tool calls that are displayed as one: reads and searches as a line, and edits of one file as a diff.
local combined_diffs = require "std.frontends.tui.render.combined_diff"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_SUBJECT_BYTES <const> = 80
local MAX_SUBJECTS <const> = 20
--- More edits than this are displayed without unchanged lines, so that they fit in the rows of a collapsed diff.
local MAX_EDITS_WITH_CONTEXT <const> = 4
--- The kind of group that each tool's successful calls join.
local GROUP_KINDS <const> =
  { ["std.read"] = "lookup", ["std.grep"] = "lookup", ["std.find"] = "lookup", ["std.edit"] = "edit" }

---@class panto.CallGroup
---@field private kind "lookup"|"edit"
---@field private calls panto.TranscriptCall[]
---@field private first_view panto.ToolView
---@field private combined_diff panto.CombinedDiff
local CallGroup = {}
CallGroup.__index = CallGroup

--- Returns the diff of `view`, if that is all its body and has a position in the file.
---@param view panto.ToolView
---@return panto.Diff?
local function find_sole_diff(view)
  local diff = view.body and #view.body == 1 and view.body[1].diff
  if diff and math.type(diff.line) == "integer" and type(diff.old) == "string" and type(diff.new) == "string" then
    return diff
  end
end

--- Adds `call` to the group. Returns false if it does not belong to it.
---@param call panto.TranscriptCall A finished call.
---@param view panto.ToolView
---@return boolean
function CallGroup:add_call(call, view)
  if GROUP_KINDS[call.name] ~= self.kind then
    return false
  elseif self.kind == "edit" then
    local diff = find_sole_diff(view)
    if not diff or view.summary or view.title ~= self.first_view.title or not self.combined_diff:add_diff(diff) then
      return false
    end
  end
  table.insert(self.calls, call)
  return true
end

---@param calls panto.TranscriptCall[]
---@return panto.ToolView
local function describe_lookups(calls)
  local subjects = {}
  local seen_paths = {}
  local file_count = 0
  local search_count = 0
  for _, call in ipairs(calls) do
    local path = tostring(call.input.path)
    if call.name ~= "std.read" then
      search_count = search_count + 1
      table.insert(subjects, ('"%s"'):format(text.summary(tostring(call.input.pattern), MAX_SUBJECT_BYTES)))
    elseif not seen_paths[path] then
      seen_paths[path] = true
      file_count = file_count + 1
      table.insert(subjects, path)
    end
  end
  local title = "Read " .. text.format_count(file_count, "file")
  if file_count == 0 then
    title = "Searched for " .. text.format_count(search_count, "pattern")
  elseif search_count > 0 then
    title = ("%s, searched for %s"):format(title, text.format_count(search_count, "pattern"))
  end
  local summary = table.concat(subjects, ", ", 1, math.min(#subjects, MAX_SUBJECTS))
  return { title = title, summary = summary, is_one_row = true }
end

--- Returns a call whose view displays the whole group.
---@return panto.TranscriptCall
function CallGroup:get_display_call()
  local view = self.first_view
  if self.kind == "lookup" and self.calls[2] then
    view = describe_lookups(self.calls)
  elseif self.kind == "lookup" then
    view = { title = view.title, summary = view.summary }
  elseif self.calls[2] then
    local context = #self.calls > MAX_EDITS_WITH_CONTEXT and 0 or 1
    view = {
      title = ("%s (%d edits)"):format(view.title, #self.calls),
      body = { { diff = self.combined_diff:get_diff(context) } },
    }
  end
  return tables.merge(self.calls[1], {
    view = function()
      return view
    end,
  })
end

--- Returns whether `call` is of a kind that is grouped.
---@param call panto.TranscriptCall
---@return boolean
function M.is_groupable(call)
  return GROUP_KINDS[call.name] ~= nil and not call.is_error
end

--- Returns a group that contains `call`, or nil if the call cannot start one.
---@param call panto.TranscriptCall A groupable call.
---@param view panto.ToolView
---@return panto.CallGroup?
function M.new(call, view)
  local fields = { kind = GROUP_KINDS[call.name], calls = {}, first_view = view, combined_diff = combined_diffs.new() }
  local group = setmetatable(fields, CallGroup)
  return group:add_call(call, view) and group or nil
end

return M
