--- `panto completions SHELL`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local bash = lazy_require "std.cli.completions.bash"
local command_spec = lazy_require "std.cli.command_spec"
local fish = lazy_require "std.cli.completions.fish"
local zsh = lazy_require "std.cli.completions.zsh"

local SHELLS <const> = { bash = bash, fish = fish, zsh = zsh }

---@type panto.Subcommand
return {
  summary = "Print the completion script for a shell",
  usage = "completions bash|zsh|fish",
  choices = tables.list_keys(SHELLS),
  details = [[
To load it in each new shell:
  bash   in ~/.bashrc:                     source <(panto completions bash)
  zsh    in ~/.zshrc, after compinit:      source <(panto completions zsh)
  fish   in ~/.config/fish/config.fish:    panto completions fish | source]],
  run = function(options, subcommands)
    command_helpers.check_argument_count("completions", options, 1)
    local name = console.check_usage(options[1], "name a shell: panto completions bash|zsh|fish")
    local shell = command_helpers.select_action("completions", SHELLS, name)
    io.stdout:write(shell.generate_script(command_spec.build_specs(subcommands)))
  end,
}
