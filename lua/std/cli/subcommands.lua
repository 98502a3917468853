--- The subcommands of `panto`, by name. Each module loads when one of its fields is first read.
local lazy_require = require "std.util.lazy_require"

local acp = lazy_require "std.cli.commands.acp"
local auth = lazy_require "std.cli.commands.auth"
local bootstrap = lazy_require "std.cli.commands.bootstrap"
local completions = lazy_require "std.cli.commands.completions"
local config = lazy_require "std.cli.commands.config"
local doctor = lazy_require "std.cli.commands.doctor"
local extension = lazy_require "std.cli.commands.extension"
local lua = lazy_require "std.cli.commands.lua"
local mcp = lazy_require "std.cli.commands.mcp"
local models = lazy_require "std.cli.commands.models"
local plugin = lazy_require "std.cli.commands.plugin"
local rocks = lazy_require "std.cli.commands.rocks"
local run = lazy_require "std.cli.commands.run"
local sessions = lazy_require "std.cli.commands.sessions"
local trust = lazy_require "std.cli.commands.trust"
local update = lazy_require "std.cli.commands.update"

---@alias panto.Subcommands table<string, panto.Subcommand>

---@class panto.Subcommand
---@field summary string One line for `panto --help`.
---@field usage string The text that follows `panto`, with one line for each form.
---@field flags? panto.Flag[]
---@field accepts_extension_flags? boolean Unknown options are left to `run`, in `options.unknown_options`.
---@field choices? string[] The completions of the first positional argument.
---@field takes_path? boolean Positional arguments complete as paths.
---@field details? string|fun(subcommands: panto.Subcommands): string The help text that follows the flags.
---@field run? async fun(options: table<string, any>, subcommands: panto.Subcommands): integer? Runs in a task.
---@field run_raw? fun(args: string[]): integer|function|nil Replaces `run`: parses `args` itself, outside any task.

---@type panto.Subcommands
return {
  acp = acp,
  auth = auth,
  bootstrap = bootstrap,
  completions = completions,
  config = config,
  doctor = doctor,
  extension = extension,
  lua = lua,
  mcp = mcp,
  models = models,
  plugin = plugin,
  rocks = rocks,
  run = run,
  sessions = sessions,
  trust = trust,
  update = update,
}
