--- Runs programs, without checking permissions. The program and its arguments are the list part of the options, and no
--- shell interprets them.
local process = require "std.system.process"
local task_api = require "std.workspace.task_api"

---@class panto.api.proc
local M = {
  run = process.run,
  spawn = task_api.spawn_process,
  which = process.which,
  prepare_shell_directory = process.prepare_shell_directory,
}

return M
