--- Runs the check with the original tests, in a temporary copy, so that an interruption cannot damage the project.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local runner = require(prefix .. ".runner")

local M = {}

-- Reads pairs of a target and a symlink's path.
local LINK_SCRIPT <const> = "xargs -0 -n 2 ln -s"

---@class std.check.Comparison
---@field project std.check.Project
---@field snapshot_id string The files that passed.
---@field command string
---@field timeout_seconds number

--- Returns the changes that create the snapshot in an empty directory, with the old version of each of `reverted`.
---@async
---@param comparison std.check.Comparison
---@param reverted panto.FileChange[]
---@return panto.FileChange[]
local function list_entries(comparison, reverted)
  local store = comparison.project.store
  local states = {}
  for _, change in ipairs(assert(store:compare(assert(store:take_paths {}).id, comparison.snapshot_id))) do
    states[change.path] = change.new
  end
  for _, change in ipairs(reverted) do
    assert(not change.old or change.old.kind ~= "omitted", "the original is not in the snapshot")
    states[change.path] = change.old
  end
  local entries = {}
  for path, state in pairs(states) do
    table.insert(entries, { path = path, new = state })
  end
  table.sort(entries, function(left, right)
    return left.path < right.path
  end)
  return entries
end

--- Fills `directory`. What the snapshot omits, such as node_modules, becomes a symlink into the project.
---@async
---@param ctx panto.Context
---@param project std.check.Project
---@param entries panto.FileChange[]
---@param directory string
local function create_copy(ctx, project, entries, directory)
  local stored_entries = {}
  local link_arguments = {}
  for _, entry in ipairs(entries) do
    local state = assert(entry.new)
    local copy_path = directory .. "/" .. entry.path
    assert(panto.fs.mkdir(state.kind == "folder" and copy_path or panto.path.dirname(copy_path)))
    if state.kind == "file" or state.kind == "link" then
      table.insert(stored_entries, entry)
    elseif state.kind == "omitted" and state.reason ~= "skipped" and not panto.text.find(entry.path, "__pycache__") then
      -- Python's cached bytecode could be that of the changed tests.
      table.insert(link_arguments, ("%s/%s\0%s\0"):format(project.root, entry.path, copy_path))
    end
  end
  local errors = assert(project.store:apply(stored_entries, { root = directory }))
  assert(not next(errors), "a file could not be copied")
  if link_arguments[1] then
    local options = ctx.permissions:confine { "/bin/sh", "-c", LINK_SCRIPT, input = table.concat(link_arguments) }
    assert(assert(panto.proc.run(options)).code == 0, "a symlink could not be created")
  end
end

--- Raises if the copy cannot be created.
---@async
---@param ctx panto.Context
---@param comparison std.check.Comparison
---@param reverted panto.FileChange[]
---@return "passed"|"failed"
local function run_in_copy(ctx, comparison, reverted)
  local project = comparison.project
  local parent = ("%s/check-%s"):format(assert(ctx.permissions:scratch()), panto.text.generate_random_hex(12))
  local _ <close> = panto.async.defer(function()
    panto.fs.remove(parent)
  end)
  local directory = parent .. "/" .. panto.path.basename(project.root)
  assert(panto.fs.mkdir(directory))
  create_copy(ctx, project, list_entries(comparison, reverted), directory)
  local cwd = directory .. project.cwd:sub(#project.root + 1)
  return runner.run_command(ctx, comparison.command, cwd, comparison.timeout_seconds).status
end

--- Returns the status of the check with the old version of each of `reverted`. It is "unknown" if the check does not
--- work in a copy: if the command names the project's directory, or also fails there with the new versions.
---@async
---@param ctx panto.Context
---@param comparison std.check.Comparison
---@param reverted panto.FileChange[]
---@return "passed"|"failed"|"unknown"
function M.check_originals(ctx, comparison, reverted)
  if panto.text.find(comparison.command, comparison.project.root) then
    return "unknown"
  end
  local ok, result = pcall(function()
    if run_in_copy(ctx, comparison, reverted) == "passed" then
      return "passed"
    end
    return run_in_copy(ctx, comparison, {}) == "passed" and "failed" or "unknown"
  end)
  if not ok and panto.async.is_cancelled(result) then
    error(result, 0)
  end
  return ok and result or "unknown"
end

return M
