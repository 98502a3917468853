--- Runs LuaRocks, in a process of its own because it exits, changes directory and runs rocks' build steps.
local async = require "std.system.async"
local fs = require "std.system.fs"
local json = require "std.json"
local process = require "std.system.process"
local tables = require "std.util.tables"
local text = require "std.util.text"
local staging = require "std.services.staging"

local M = {}

--- Passes the request, because a server's URL may contain a password and other users can read a command line.
M.REQUEST_VARIABLE = "PANTO_LUAROCKS_REQUEST"

local MAX_ERROR_BYTES <const> = 2000

---@class panto.LuarocksRequest
---@field args string[] LuaRocks' command line.
---@field spec? string For `install`: a dependency such as `name >= 1`, which that command line cannot express.
---@field servers? string[] Instead of LuaRocks' default.
---@field temporary_directory? string Set by `run_luarocks`, and removed when the process has exited.
---@field tree_symlink? string Set by `run_luarocks`: an unused path that needs no quoting, regardless of TMPDIR.

---@class panto.LuarocksOptions
---@field cwd? string
---@field lock? panto.File The tree's lock, for a command that changes it.
---@field uses_terminal? boolean Inherit the standard streams. The output is then omitted from the error.

--- Returns the last error output of LuaRocks and the compiler.
---@param stderr string
---@return string
local function extract_error_message(stderr)
  local lines = tables.filter(text.split(text.tail(stderr, MAX_ERROR_BYTES), "\n"), function(line)
    return not (text.is_blank(line) or line:find "^To check if it is available for other Lua versions")
  end)
  return (table.concat(lines, "\n  "):gsub("^Error: ", ""))
end

---@async
---@param request panto.LuarocksRequest
---@param options panto.LuarocksOptions
---@return true? ok
---@return string? err
---@return integer? exit_code
function M.run_luarocks(request, options)
  local temporary_directory, err = fs.temporary_folder "panto-rocks"
  if not temporary_directory then
    return nil, err
  end
  request = tables.merge(
    request,
    { temporary_directory = temporary_directory, tree_symlink = "/tmp/panto-tree-" .. text.generate_random_hex(16) }
  )
  local _ <close> = async.defer(function()
    fs.remove(temporary_directory)
    fs.remove(request.tree_symlink)
  end)
  ---@type string|integer
  local stdin = options.uses_terminal and "inherit" or "null"
  if options.lock then
    -- The child shares the lock through its stdin, so the lock stays held even if this process is killed.
    stdin = options.lock.fd
  end
  local result
  result, err = process.run {
    staging.get_binary_path(),
    "lua",
    "-E",
    "-e",
    "require('std.services.packages.luarocks').main()",
    cwd = options.cwd or temporary_directory,
    env = { [M.REQUEST_VARIABLE] = json.encode(request), TMPDIR = temporary_directory },
    stdin = stdin,
    stdout = options.uses_terminal and "inherit" or "null",
    stderr = options.uses_terminal and "inherit" or "pipe",
    foreground = options.uses_terminal,
  }
  if not result then
    return nil, err
  elseif result.code == 0 then
    return true
  end
  err = extract_error_message(result.stderr)
  if err == "" then
    err = ("LuaRocks exited with status %d"):format(result.code)
  end
  return nil, err, result.code
end

return M
