--- The process that `std.services.packages.luarocks_process` starts: LuaRocks itself, restricted to panto's tree.
local commands = require "std.services.packages.luarocks.commands"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local luarocks_process = require "std.services.packages.luarocks_process"
local paths = require "std.system.path"
local staging = require "std.services.staging"
local uv = require "luv"
local watchdog = require "panto.kernel.watchdog"

-- These load LuaRocks, which must not happen before `isolate_environment` has run.
local luarocks_cli = lazy_require "luarocks.cmd"
local patches = lazy_require "std.services.packages.luarocks.patches"

local M = {}

--- Hides the user's and the system's LuaRocks, including their configuration, trees and modules.
---@param tree_paths panto.TreePaths
local function isolate_environment(tree_paths)
  package.path = ("%s/?.lua;%s/?/init.lua"):format(tree_paths.share, tree_paths.share)
  package.cpath = tree_paths.lib .. "/?.so"
  package.loaded["luarocks.core.hardcoded"] = { FORCE_CONFIG = true, SYSCONFDIR = paths.dirname(tree_paths.config) }
  for name in pairs(uv.os_environ()) do
    if name:find "^LUAROCKS_" or name:find "^LUA_C?PATH" or name:find "^LUA_INIT" then
      uv.os_unsetenv(name)
    end
  end
  -- A rock that includes uv.h without declaring it must also get the host's header, not the system's.
  uv.os_setenv("CPATH", table.concat({ tree_paths.libuv .. "/include", os.getenv "CPATH" }, ":"))
end

--- LuaRocks ignores the results of `write` and `close`, so on a full disk it would install truncated modules and
--- manifests. Exiting makes the transaction restore the tree.
local function exit_on_write_errors()
  local file_methods = getmetatable(io.stdout).__index
  for _, name in ipairs { "write", "close" } do
    local original = file_methods[name]
    file_methods[name] = function(file, ...)
      local ok, reason, code = original(file, ...)
      local is_process_status = reason == "exit" or reason == "signal"
      local is_standard_stream = file == io.stdout or file == io.stderr
      if not (ok or is_process_status or is_standard_stream) then
        io.stderr:write("Error: cannot write a file of the rock: ", reason, "\n")
        os.exit(1)
      end
      return ok, reason, code
    end
  end
end

--- LuaRocks prints a server's URL with its user name and password.
local function redact_url_credentials()
  local file_methods = getmetatable(io.stdout).__index
  local original_write = file_methods.write
  function file_methods.write(file, ...)
    if file ~= io.stdout and file ~= io.stderr then
      return original_write(file, ...)
    end
    return original_write(file, (table.concat({ ... }):gsub("://[^/%s]*@", "://")))
  end
  function _G.print(...)
    local values = table.pack(...)
    for index = 1, values.n do
      values[index] = tostring(values[index])
    end
    io.stdout:write(table.concat(values, "\t"), "\n")
  end
end

function M.main()
  ---@type panto.LuarocksRequest
  local request = assert(json.decode(assert(os.getenv(luarocks_process.REQUEST_VARIABLE))))
  uv.os_unsetenv(luarocks_process.REQUEST_VARIABLE)
  -- Keeps this process's output in order with that of the programs that it runs.
  io.stdout:setvbuf "line"
  -- `panto lua` turns Ctrl-C into an error, which LuaRocks would report as an internal bug.
  watchdog.on_interrupt(nil)

  isolate_environment(staging.get_paths())
  exit_on_write_errors()
  redact_url_credentials()
  patches.apply_patches(request)

  local command_modules = {}
  for name, command in pairs(commands) do
    command_modules[name] = command.module
  end
  local description = "LuaRocks, confined to panto's own tree"
  luarocks_cli.run_command(description, command_modules, "luarocks.cmd.external", table.unpack(request.args))
  patches.save_source_rocks(request.temporary_directory)
end

return M
