--- `std.check`: runs the project's check command before a turn that changed files ends.
local prefix = ...
local panto = require "panto"
local Checker = panto.lazy_require(prefix .. ".checker")
local command = panto.lazy_require(prefix .. ".command")

return {
  name = "std.check",
  activate = function()
    local settings = panto.ext.config.check or {}
    local check_command = settings.command or ""
    local checker ---@type std.check.Checker?
    if check_command:find "%S" then
      checker = Checker.start(check_command, settings)
    end
    panto.ext.register_command {
      name = "check",
      description = "Run the check command now",
      fallback = true,
      handler = function(arguments, ctx)
        if arguments ~= "" then
          return nil, "it takes no arguments; set the command with --check or [check] command"
        elseif not checker then
          local chosen_command, err = command.prompt_for_command(ctx)
          if not chosen_command then
            return nil, err
          end
          checker = Checker.start(chosen_command, settings)
        end
        return command.run_now(checker, ctx)
      end,
    }
  end,
}
