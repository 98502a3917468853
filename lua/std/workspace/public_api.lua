--- The public functions that adapt an internal one: they raise its error, or defer loading its module.
--- The comments of these functions are the text of the API reference.
local lazy_require = require "std.util.lazy_require"
local completions = lazy_require "std.workspace.completions"
local config = lazy_require "std.services.config"
local content_expansion = lazy_require "std.extensions.content.expansion"
local extension_api = lazy_require "std.extensions.api"
local retained_text = lazy_require "std.agent.retained_text"
local script_api = lazy_require "std.workspace.script_api"

local M = {}

--- Creates an agent with the user's settings and entries. In a script, the first call loads them as the `panto` command
--- does. An agent that a tool, hook or command creates is a child of the agent that called it. Raises if an option or
--- the configuration is invalid.
---@async
---@param options? panto.AgentOptions
---@return panto.Agent agent
function M.create_agent(options)
  local agent, err = script_api.create_agent(options or {})
  if not agent then
    error(tostring(err), 2)
  end
  return agent
end

--- Sends one request to a model and returns its reply. The request counts toward the limits and the cost of the run,
--- is not saved, and runs no hooks. Raises if an option is invalid.
---@async
---@param options panto.CompletionOptions
---@return panto.Completion? completion
---@return string? err
function M.request_completion(options)
  local err = completions.find_option_error(options)
  local agent
  if not err then
    agent, err = completions.create_agent(options)
  end
  if not agent then
    error("request_completion: " .. tostring(err), 2)
  end
  return completions.request_completion(agent, options)
end

--- Reads the configuration files again and returns the merged settings. The active settings do not change. Raises if
--- a file is invalid or the project is not trusted.
---@param options? { cwd: string?, trust: boolean? }
---@return panto.Config config
function M.load_config(options)
  local loaded_config, err = config.load_config(options or {})
  if not loaded_config then
    error(tostring(err), 2)
  end
  return loaded_config
end

--- The `__index` metamethod of `panto.ext`. A reload replaces the settings, so they are looked up on each access.
---@param _ table
---@param name any
---@return any
function M.get_ext_property(_, name)
  if name == "config" then
    return extension_api.get_config()
  elseif name == "dirs" then
    return extension_api.get_config().dirs
  end
end

--- Returns the prompt of a command or a skill: its body with `arguments` substituted, the output of its shell commands,
--- and the files that it references. What trust or the permissions do not allow is reported to the user and omitted.
---@async
---@param document panto.Document
---@param arguments? string Nil leaves the placeholders as they are.
---@param ctx panto.Context
---@return string prompt
function M.expand_document(document, arguments, ctx)
  return content_expansion.expand_document(document, arguments, ctx)
end

--- Returns `documents`, each followed by the files that it imports with `@path`. Every file occurs once. An import that
--- is cyclic, or that trust or the permissions do not allow, is reported to the user and omitted.
---@param documents panto.Document[] Rule files.
---@param ctx panto.Context
---@return panto.Document[] documents
function M.resolve_imports(documents, ctx)
  return content_expansion.resolve_imports(documents, ctx)
end

--- Makes `text`, which the caller is about to send to the model, survive compaction. It replaces an earlier text of the
--- same `name`. The most recent texts that fit in a fifth of the context are repeated, and the others are only named.
---@param ctx panto.Context
---@param name string Tells the model how to load the text again, as a path does.
---@param text string
function M.retain_text(ctx, name, text)
  retained_text.retain_text(ctx, name, text)
end

return M
