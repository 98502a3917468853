--- A client for the Model Context Protocol: each `[mcp.<server>]` block adds that server's tools.
local prefix = ...
local panto = require "panto"
local command = panto.lazy_require(prefix .. ".command")
local server_manager = panto.lazy_require(prefix .. ".server_manager")

return {
  name = "std.mcp",
  activate = function()
    local servers = {}
    if next(panto.ext.config.mcp or {}) then
      servers = server_manager.start_servers(panto.ext.config)
    end
    panto.ext.register_command {
      name = "mcp",
      description = "Show the MCP servers, or restart or log in to one",
      arguments = "[[restart|login|logout] SERVER]",
      complete = function(argument_prefix)
        return command.complete_arguments(servers, argument_prefix)
      end,
      handler = function(arguments, ctx)
        return command.run_command(servers, arguments, ctx)
      end,
    }
  end,
}
