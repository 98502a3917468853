--- Runs and previews one call of `std.edit`.
local panto = require "panto"
local planner = require((...):match "^(.*)%.run$" .. ".plan")

local M = {}

local MAX_PREVIEW_BYTES <const> = 1 << 20

--- Returns the first and the last line number of each span.
---@param content string
---@param spans std.edit.Span[]
---@return integer[][]
local function get_line_ranges(content, spans)
  local ranges = {}
  local line = 1
  local offset = 1
  for index, span in ipairs(spans) do
    local first_line = line + panto.text.count(content:sub(offset, span.start - 1), "\n")
    line = first_line + panto.text.count(content:sub(span.start, span.stop - 1), "\n")
    offset = span.stop
    ranges[index] = { first_line, line }
  end
  return ranges
end

---@async
---@param input std.edit.Input
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.edit_file(input, ctx)
  local path = panto.path.resolve(input.path, ctx.cwd)
  local file <close>, err, code = ctx.permissions:open(path)
  local content
  if file then
    content, err = file:read_all(planner.MAX_FILE_BYTES)
  end
  if code == "ENOENT" then
    return nil, err .. panto.editing.format_path_suggestion(ctx, input.path)
  elseif not content then
    return nil, err
  end

  local tracked_file = panto.editing.inspect_file(ctx, path)
  local plan, plan_error = planner.create_plan(content, input, ctx)
  if not plan and tracked_file.is_stale then
    return nil, plan_error .. "\n" .. tracked_file:report_change()
  elseif not plan then
    return nil, plan_error
  elseif tracked_file.is_stale and tracked_file:has_change_in(get_line_ranges(content, plan.spans)) then
    local message = "%s was not edited, because old_text matches in changed lines. Check the edit and send it again. %s"
    return nil, message:format(input.path, tracked_file:report_change())
  end

  local written, write_error = ctx.permissions:write(path, plan.content)
  if not written then
    return nil, write_error
  end
  local output = ("Edited %s (%s)."):format(input.path, panto.text.format_count(#plan.spans, "replacement"))
  if tracked_file.is_stale and tracked_file.was_seen then
    output = output .. " The file keeps an earlier change. " .. tracked_file:report_change()
  end
  tracked_file:mark_written()
  return { output = output, details = panto.editing.describe_change(ctx, path, content, plan.content) }
end

---@param input std.edit.Input
---@param ctx panto.Context
---@return panto.ViewPart[]
function M.preview_edit(input, ctx)
  local content, err = panto.fs.read(panto.path.absolute(input.path, ctx.cwd), planner.MAX_FILE_BYTES)
  local plan
  if content then
    plan, err = planner.create_plan(content, input, ctx)
  end
  if not (content and plan) then
    local requested = { path = input.path, old = input.old_text, new = input.new_text }
    return { { text = "This edit will fail: " .. err, role = "warning" }, { diff = requested } }
  end
  -- An editor numbers the lines of a diff from 1, so it gets the complete file.
  local diff = { old = content, new = plan.content, line = 1 }
  if #content > MAX_PREVIEW_BYTES then
    diff = assert(panto.editing.find_changed_region(content, plan.content, math.maxinteger))
  end
  return { { diff = { path = input.path, old = diff.old, new = diff.new, line = diff.line } } }
end

return M
