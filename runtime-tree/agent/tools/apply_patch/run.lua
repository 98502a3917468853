--- Runs, previews and displays one call of `std.apply_patch`.
local prefix = (...):match "^(.*)%.run$"
local commit = require(prefix .. ".commit")
local panto = require "panto"
local parser = require(prefix .. ".parser")
local planner = require(prefix .. ".plan")

local M = {}

local MAX_PREVIEW_BYTES <const> = 1 << 20

---@class std.apply_patch.FileDetails
---@field path string
---@field summary string
---@field diff? { old: string, new: string, line: integer }

--- Raises if `patch` is malformed.
---@param patch string
---@return std.apply_patch.Section[]
local function parse_or_raise(patch)
  local sections, err = parser.parse_patch(patch)
  return sections or error(("No file was changed. The patch is malformed: %s."):format(err), 0)
end

--- Raises if `patch` is malformed.
---@param patch string
---@param cwd string
---@return string[]
function M.list_capabilities(patch, cwd)
  local capabilities = {}
  for _, path in ipairs(parser.list_paths(parse_or_raise(patch))) do
    local real_path = panto.path.resolve(path, cwd)
    table.insert(capabilities, "fs:read:" .. real_path)
    table.insert(capabilities, "fs:write:" .. real_path)
  end
  return capabilities
end

---@param change std.apply_patch.Change
---@return string
local function summarize_change(change)
  if not change.new then
    return "Deleted " .. change.path
  elseif change.source then
    return ("Moved %s to %s"):format(change.source.path, change.path)
  end
  return (change.old and "Updated " or "Added ") .. change.path
end

--- Describes each changed file. A move is one item, unless it overwrites a file.
---@param changes std.apply_patch.Change[]
---@param create_diff fun(path: string, old: string, new: string): table?
---@return std.apply_patch.FileDetails[]
local function describe_files(changes, create_diff)
  local is_move_source = {}
  for _, change in ipairs(changes) do
    if change.source and change.new and not change.old then
      is_move_source[change.source] = true
    end
  end
  local files = {}
  for _, change in ipairs(changes) do
    if change.new ~= change.old and (change.new or not is_move_source[change]) then
      local file = { path = change.path, summary = summarize_change(change) }
      local old = change.old or (change.source and change.source.old) or ""
      if old ~= change.new and not panto.editing.check_text(old) then
        file.diff = create_diff(change.real_path, old, change.new or "")
      end
      table.insert(files, file)
    end
  end
  return files
end

---@param files std.apply_patch.FileDetails[]
---@return panto.ViewPart[]
function M.build_diff_parts(files)
  local parts = {}
  for _, file in ipairs(files) do
    if files[2] or not file.diff then
      table.insert(parts, { text = file.summary, role = "muted" })
    end
    if file.diff then
      local diff = { path = file.path, old = file.diff.old, new = file.diff.new, line = file.diff.line }
      table.insert(parts, { diff = diff })
    end
  end
  return parts
end

--- Returns the reason that `change` would discard or depend on a change that the model has not seen.
---@param change std.apply_patch.Change
---@param tracked_file panto.TrackedFile
---@return string?
local function check_staleness(change, tracked_file)
  if change.is_replaced and change.new ~= change.old then
    return tracked_file:check_overwrite()
  elseif tracked_file.is_stale and tracked_file:has_change_in(change.matched_ranges) then
    return "A hunk matches in changed lines. Check the patch and send it again. " .. tracked_file:report_change()
  end
end

--- Returns the lines of the error for a patch that cannot be applied, or an empty list.
---@param changes std.apply_patch.Change[]
---@param tracked_files panto.TrackedFile[]
---@param plan_error? string
---@return string[]
local function list_errors(changes, tracked_files, plan_error)
  local errors = { plan_error }
  for index, change in ipairs(changes) do
    local tracked_file = tracked_files[index]
    local err = check_staleness(change, tracked_file)
    if plan_error and tracked_file.is_stale then
      err = tracked_file:report_change()
    end
    if err then
      table.insert(errors, ("%s: %s"):format(change.path, err))
    end
  end
  return errors
end

---@async
---@param patch string
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.apply_patch(patch, ctx)
  local changes, plan_error = planner.plan_changes(parse_or_raise(patch), ctx, function(path)
    return ctx.permissions:open(path)
  end)
  local tracked_files = {}
  for index, change in ipairs(changes) do
    tracked_files[index] = panto.editing.inspect_file(ctx, change.real_path)
  end
  local errors = list_errors(changes, tracked_files, plan_error)
  if errors[1] then
    return nil, "No file was changed. " .. table.concat(errors, "\n")
  end
  local files = describe_files(changes, function(path, old, new)
    return panto.editing.describe_change(ctx, path, old, new)
  end)
  if not files[1] then
    return nil, "The patch would change nothing: the files have that content already."
  end
  local commit_error = panto.async.shield(commit.commit_changes, ctx.permissions, changes)
  if commit_error then
    return nil, commit_error
  end

  local lines = {}
  for index, file in ipairs(files) do
    lines[index] = file.summary
  end
  for index, tracked_file in ipairs(tracked_files) do
    if tracked_file.is_stale and tracked_file.was_seen then
      table.insert(lines, ("%s keeps an earlier change. %s"):format(changes[index].path, tracked_file:report_change()))
    end
    tracked_file:mark_written()
  end
  return { output = table.concat(lines, "\n"), details = { files = files } }
end

--- An editor numbers the lines of a diff from 1, so it gets the complete file unless that is too large.
---@param old string
---@param new string
---@return table?
local function create_preview_diff(_, old, new)
  if #old > MAX_PREVIEW_BYTES then
    return panto.editing.find_changed_region(old, new, math.maxinteger)
  end
  return { old = old, new = new, line = 1 }
end

---@param patch string
---@param ctx panto.Context
---@return panto.ViewPart[]
function M.preview_patch(patch, ctx)
  local changes, err = planner.plan_changes(parse_or_raise(patch), ctx, panto.fs.open)
  if err then
    return { { text = "This patch will fail: " .. err, role = "warning" }, { code = patch, language = "diff" } }
  end
  return M.build_diff_parts(describe_files(changes, create_preview_diff))
end

return M
