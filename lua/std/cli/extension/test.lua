--- `panto extension test`.
local console = require "std.cli.console"
local fs = require "std.system.fs"
local paths = require "std.system.path"
local runner = require "std.frontends.testing.runner"
local source_files = require "std.cli.extension.source_files"
local staging = require "std.services.staging"
local tables = require "std.util.tables"
local uv = require "luv"

local M = {}

---@async
---@param options table<string, any>
---@return integer exit_code
function M.run_tests(options)
  local directory, files
  if #options <= 1 and fs.kind(options[1] or ".") == "directory" then
    directory = paths.resolve(options[1] or ".")
    -- `panto extension test tests` refers to the extension that contains that directory.
    if paths.basename(directory) == "tests" then
      directory = paths.dirname(directory)
    end
    files = source_files.find_files(directory .. "/tests", "_test%.lua$")
    console.check_usage(
      files[1],
      directory .. " has no tests/*_test.lua; `panto extension new NAME` creates an example"
    )
  else
    files = tables.map(options, function(path)
      console.check_usage(fs.kind(path) == "file", path .. " is not a file")
      return paths.resolve(path)
    end)
    directory = files[1]:match "^(.+)/tests/" or assert(uv.cwd())
  end
  staging.ensure_rocks()
  staging.activate_search_paths()
  console.check_result(uv.chdir(directory))
  return runner.run_files(files) and 0 or console.FAILED
end

return M
