--- Prints the help of a command, and handles a first argument that resembles a subcommand.
local arguments = require "std.cli.arguments"
local console = require "std.cli.console"
local subcommands = require "std.cli.subcommands"
local text = require "std.util.text"

local M = {}

---@param command panto.Subcommand
function M.print_help(command)
  local usage = command.usage:gsub("\n", "\n       panto ")
  io.stdout:write(("%s\n\nUsage: panto %s\n\nOptions:\n"):format(command.summary, usage))
  io.stdout:write(arguments.format_flags(arguments.list_flags(command)))
  local details = arguments.get_details(command, subcommands)
  if details then
    io.stdout:write("\n", text.trim(details), "\n")
  end
end

--- Translates `panto help [COMMAND]` and rejects a typo such as `panto plugins list`, so that neither is sent to the
--- model as a prompt.
---@param args string[]
---@return string[]
function M.correct_arguments(args)
  local first_arg = args[1]
  if first_arg == "help" and #args == 1 then
    return { "--help" }
  elseif first_arg == "help" and #args == 2 and subcommands[args[2]] then
    return { args[2], "--help" }
  end
  local suggestion = first_arg:match "^(.*)s$" or first_arg .. "s"
  if subcommands[suggestion] then
    local template = "unknown command %s (did you mean %s?); to send it as a prompt, quote the prompt or put -- first"
    console.exit_command(console.BAD_USAGE, template:format(first_arg, suggestion))
  end
  return args
end

return M
