--- Selects the directory that the agent runs in.
local async = require "std.system.async"
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"
local paths = require "std.system.path"
local uv = require "luv"
local worktrees = lazy_require "std.cli.worktree"

local M = {}

---@param directory string
local function change_directory(directory)
  local ok, err = uv.chdir(directory)
  console.check_usage(ok, ("cannot change to the directory %s: %s"):format(directory, err))
  uv.os_setenv("PWD", console.check_result(uv.cwd()))
end

--- Applies `-C` and `--worktree`. A resumed session returns to its worktree. Assign the result to a `<close>` variable.
---@async
---@param options table<string, any>
---@return table?
function M.enter_directory(options)
  if options.directory then
    change_directory(options.directory)
  end
  local cwd = console.check_result(uv.cwd(), "the working directory no longer exists")
  local name = options.worktree
  if not name and type(options.resume) == "string" then
    name = worktrees.find_session_worktree(options.resume, cwd)
  end
  if not name then
    return nil
  end
  -- These files may be missing from the worktree.
  options.output_schema = options.output_schema and paths.absolute(options.output_schema, cwd)
  for index, source in ipairs(options.extension or {}) do
    options.extension[index] = paths.absolute(source, cwd)
  end
  local worktree = console.check_usage(worktrees.open_worktree(name, cwd))
  change_directory(worktree.cwd)
  return async.defer(function()
    local notice = worktree:close()
    if notice then
      console.print_warning(notice)
    end
  end)
end

return M
