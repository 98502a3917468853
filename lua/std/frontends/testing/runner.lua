--- Runs test files and reports the results on stdout.
local async = require "std.system.async"
local fs = require "std.system.fs"
local offline = require "std.frontends.testing.offline"
local paths = require "std.system.path"
local session = require "std.frontends.testing.session"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local TIMEOUT_MS <const> = 60000

---@class panto.TestCounts
---@field passed integer
---@field failed integer

---@param line string
local function print_line(line)
  io.stdout:write(text.inert(line), "\n")
  io.stdout:flush()
end

---@param counts panto.TestCounts
---@param name string
---@param err any
local function record_failure(counts, name, err)
  counts.failed = counts.failed + 1
  print_line(("FAIL  %s\n      %s"):format(name, tostring(err):gsub("\n", "\n      ")))
end

--- Runs one test immediately, for at most 60 seconds, and then closes its sessions. Under `panto extension test` a
--- failure is counted; anywhere else it is raised.
---@async
---@param name string
---@param body async fun()
function M.test(name, body)
  assert(type(name) == "string" and type(body) == "function", "a test needs a name and a function")
  local task = async.get_current_task()
  local counts = task and task.context.test_counts ---@type panto.TestCounts?
  local ok, result = pcall(async.timeout, TIMEOUT_MS, body)
  session.close_sessions()
  if ok and result then
    print_line("ok    " .. name)
    if counts then
      counts.passed = counts.passed + 1
    end
    return
  end
  local err = ok and ("still running after %d s"):format(TIMEOUT_MS // 1000) or result
  if not counts then
    error(("%s: %s"):format(name, err), 0)
  end
  record_failure(counts, name, err)
end

---@async
---@param path string
---@param display_path string
local function run_file(path, display_path)
  local code, read_error = fs.read_text(path)
  if not code then
    error(read_error, 0)
  end
  local chunk, syntax_error = load(code, "@" .. display_path, "t")
  if not chunk then
    error(syntax_error, 0)
  end
  chunk()
end

--- Returns whether `files` contain at least one test, and all passed.
---@async
---@param files string[]
---@return boolean
function M.run_files(files)
  local _ <close> = offline.block_network()
  local counts = { passed = 0, failed = 0 }
  local task = async.spawn(function()
    for _, path in ipairs(files) do
      local display_path = paths.display(path, uv.cwd())
      print_line(display_path)
      local ok, err = pcall(run_file, path, display_path)
      session.close_sessions()
      if not ok then
        record_failure(counts, display_path, err)
      end
    end
  end)
  task.context = tables.merge(task.context, { test_counts = counts })
  local _stop <close> = async.defer(function()
    async.cancel_tasks { task }
  end)
  task:await()
  print_line(("\n%d passed, %d failed"):format(counts.passed, counts.failed))
  return counts.passed > 0 and counts.failed == 0
end

return M
