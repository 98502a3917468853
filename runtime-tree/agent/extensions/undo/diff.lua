--- /diff: shows the agent's changes, which are the inverse of the plan that would revert them.
local prefix = (...):match "^(.*)%."
local format = require(prefix .. ".format")
local panto = require "panto"
local plans = require(prefix .. ".plan")
local records = require(prefix .. ".records")
local renames = require(prefix .. ".renames")
local retention = require(prefix .. ".retention")

local M = {}

-- Past these limits, a file is only named.
local MAX_FILES <const> = 200
local MAX_BYTES <const> = 4 << 20

--- Returns a file's text: "" if `state` is nil or a directory, and nil if the file is binary.
---@async
---@param store panto.SnapshotStore
---@param state? panto.FileState
---@return string?
local function read_text(store, state)
  if not state or state.kind == "folder" then
    return ""
  end
  local data = assert(store:read(state))
  if state.kind == "link" then
    return ("link to %s\n"):format(panto.text.to_valid_utf8(data))
  elseif not data:find("\0", 1, true) then
    return panto.text.to_valid_utf8(data)
  end
end

---@param item panto.RestoreItem
---@param project panto.UndoProject
---@param source? panto.RestoreItem The deleted item that `item` was renamed from.
---@return string
local function format_heading(item, project, source)
  local original = item.new
  local present = item.old
  local path = format.format_path(item, project)
  local heading = "changed " .. path
  if source then
    heading = ("renamed %s → %s"):format(format.format_path(source, project), path)
  elseif item.repository then
    heading = "deleted or damaged " .. path
  elseif not original then
    heading = "added " .. path
  elseif not present then
    heading = "deleted " .. path
  elseif original.kind == present.kind and original.mode ~= present.mode and not item.omission then
    heading = ("%s (mode %o to %o)"):format(heading, original.mode, present.mode)
  end
  if item.cause then
    return ("%s (%s)"):format(heading, format.CAUSE_LABELS[item.cause])
  end
  return heading
end

--- Returns `items` without the deleted side of each rename, and that side for each renamed item.
---@async
---@param project panto.UndoProject
---@param items panto.RestoreItem[]
---@return panto.RestoreItem[] remaining_items
---@return table<panto.RestoreItem, panto.RestoreItem> sources
local function merge_renames(project, items)
  local sources = renames.find_sources(items, function(state)
    local content = read_text(project.store, state)
    if content and #content <= MAX_BYTES then
      return content
    end
  end)
  local source_items = {}
  for _, source in pairs(sources) do
    source_items[source] = true
  end
  local remaining_items = {}
  for _, item in ipairs(items) do
    if not source_items[item] then
      table.insert(remaining_items, item)
    end
  end
  return remaining_items, sources
end

--- Returns a heading for each item, followed by its diff where it has one.
---@async
---@param project panto.UndoProject
---@param items panto.RestoreItem[]
---@return panto.ViewPart[]
local function render_items(project, items)
  local parts = {}
  local headings_without_diff = {}
  local file_count = 0
  local byte_count = 0
  local remaining_items, sources = merge_renames(project, items)
  for _, item in ipairs(remaining_items) do
    local heading = format_heading(item, project, sources[item])
    if item.omission then
      table.insert(headings_without_diff, ("%s (%s)"):format(heading, format.format_omission(item.omission)))
    elseif file_count == MAX_FILES or byte_count > MAX_BYTES then
      table.insert(headings_without_diff, heading .. " (not shown)")
    else
      local old = read_text(project.store, (sources[item] or item).new)
      local new = read_text(project.store, item.old)
      file_count = file_count + 1
      local heading_part = { text = heading, role = "accent", is_heading = true }
      table.insert(parts, heading_part)
      if not (old and new) then
        heading_part.text = heading .. " (binary)"
      elseif #old + #new > MAX_BYTES then
        heading_part.text = heading .. " (too large to show)"
      elseif old ~= new then
        table.insert(parts, { diff = { path = format.format_path(item, project), old = old, new = new, line = 1 } })
        byte_count = byte_count + #old + #new
      end
    end
  end
  if headings_without_diff[1] then
    table.insert(parts, { text = format.join_lines(headings_without_diff) })
  end
  return parts
end

---@param plan panto.RestorePlan
---@return panto.RestoreItem[]
local function list_displayed_items(plan)
  local items = plan:list_items {}
  for _, other_items in ipairs { plan.optional_items, plan.uncovered_items, plan.skipped_items } do
    for _, item in ipairs(other_items) do
      if item.omission ~= "foreign" then
        table.insert(items, item)
      end
    end
  end
  return items
end

---@async
---@param parts panto.ViewPart[]
---@return string
local function format_parts(parts)
  local texts = {}
  for index, part in ipairs(parts) do
    texts[index] = part.text or assert(panto.snapshots.hunks(part.diff.old, part.diff.new)):gsub("\n$", "")
  end
  return table.concat(texts, "\n")
end

--- Returns the files that `history` changed, and the numbers of added and removed lines. The numbers are partial if the
--- files exceed MAX_FILES or MAX_BYTES.
---@async
---@param ctx panto.Context
---@param history panto.UndoHistory
---@return { paths: string[], added: integer, removed: integer, is_partial: boolean }
function M.count_changes(ctx, history)
  local plan = plans.plan_steps(ctx, history, nil, retention.get_byte_limit "max_file_mib")
  local items = {}
  local counts = { paths = {}, added = 0, removed = 0, is_partial = false }
  local seen_paths = {}
  for _, item in ipairs(list_displayed_items(plan)) do
    local state = item.old or item.new or {}
    if not (item.omission or item.repository or seen_paths[item.path] or state.kind == "folder") then
      seen_paths[item.path] = true
      table.insert(items, item)
    end
  end
  local remaining_items, sources = merge_renames(plan.project, items)
  local byte_count = 0
  for index, item in ipairs(remaining_items) do
    table.insert(counts.paths, format.format_path(item, plan.project))
    counts.is_partial = index > MAX_FILES or byte_count > MAX_BYTES
    local old = not counts.is_partial and read_text(plan.project.store, (sources[item] or item).new)
    local new = old and read_text(plan.project.store, item.old)
    if old and new then
      byte_count = byte_count + #old + #new
      local hunks = assert(panto.snapshots.hunks(old, new))
      counts.added = counts.added + panto.text.count(hunks, "\n+")
      counts.removed = counts.removed + panto.text.count(hunks, "\n-")
    end
  end
  return counts
end

---@async
---@param args string
---@param ctx panto.CommandContext
---@return string? output
---@return string? err
function M.run_diff(args, ctx)
  local history
  if args == "turn" then
    history = select(2, records.find_last_turn(ctx.session))
  elseif args == "" then
    history = records.read_history(ctx.session, ctx.session:path(), 1)
  else
    return nil, "takes only `turn`"
  end
  local plan = plans.plan_steps(ctx, history, nil, retention.get_byte_limit "max_file_mib")
  local parts = render_items(plan.project, list_displayed_items(plan))
  local output
  if parts[1] and ctx.tui then
    ctx.tui.open_viewer(args == "turn" and "Changes in the last turn" or "Changes in this session", parts)
  elseif parts[1] then
    output = format_parts(parts)
  end
  if plan.errors[1] then
    return nil, format.join_sections { output or "", "Some changes cannot be shown: " .. plan.errors[1] }
  elseif not parts[1] then
    return ("The agent has changed no file in this %s."):format(args == "turn" and "turn" or "session")
  end
  return output
end

return M
