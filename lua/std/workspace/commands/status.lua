--- /status and /context.
local format = require "std.util.format"
local message = require "std.services.message"
local output = require "std.workspace.commands.output"
local paths = require "std.system.path"
local pricing = require "std.services.models.pricing"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_estimate = require "std.agent.token_estimate"
local toolset = require "std.agent.toolset"

local M = {}

local BAR_COLUMNS <const> = 20

---@param agent panto.Agent
---@return string
local function describe_context_usage(agent)
  local token_count = agent:context_tokens()
  local window = agent.model.context_window
  if not window then
    return ("%s tokens; the model's window is not known"):format(format.format_tokens(token_count))
  end
  local percentage = token_count / window * 100
  return ("%s of %s tokens (%.0f%%)"):format(
    format.format_tokens(token_count),
    format.format_tokens(window),
    percentage
  )
end

---@param model panto.Model
---@return string
local function describe_model(model)
  if model.id == model.alias then
    return model.ref
  end
  return ("%s (%s)"):format(model.ref, model.id)
end

---@param model panto.Model
---@return string
local function describe_server(model)
  if not model.base_url then
    return "the protocol " .. model.provider.protocol
  end
  return ("%s (%s)"):format(secrets.redact_setting(model.base_url), model.style)
end

---@param agent panto.Agent
---@return string
local function describe_cost(agent)
  if agent.session.cost or agent.model.pricing then
    return format.format_cost(agent.session.cost or 0)
  end
  return "the model's prices are not known"
end

---@param session panto.Session
---@return string
local function describe_session(session)
  local suffix = session.log and "" or ", not saved"
  return ("%s, %s%s"):format(session.id, text.format_count(#session.view.messages, "message"), suffix)
end

---@param conversation panto.Conversation
---@param ctx panto.CommandContext|panto.TuiContext
function M.show_status(conversation, _, ctx)
  local agent = conversation.agent
  local function format_path(path)
    return paths.display(path, agent.cwd)
  end
  local tool_names = tables.map(agent:tools(), function(tool)
    return tool.name
  end)
  local config_paths = tables.map(conversation.workspace.config.layers, function(layer)
    return layer.text and format_path(layer.file)
  end)
  local usage = agent.session.usage
  local token_counts =
    tables.map({ usage.input, usage.cache_read, usage.cache_write, usage.output }, format.format_tokens)
  local hit_percentage = pricing.compute_hit_percentage(usage)
  local rows = {
    { "model", describe_model(agent.model) },
    { "server", describe_server(agent.model) },
    { "reasoning", agent.model.reasoning_level or "default" },
    { "context", describe_context_usage(agent) },
    { "tokens", ("%s in, %s read from the cache, %s written to it, %s out"):format(table.unpack(token_counts)) },
    { "cache", hit_percentage and ("%d%% hit rate"):format(hit_percentage) or "no use reported" },
    { "cost", describe_cost(agent) },
    { "session", describe_session(agent.session) },
    { "directory", paths.display(agent.cwd) },
    { "settings", table.concat(config_paths, "\n") },
    { "prompt", table.concat(tables.map(conversation.workspace.prompt.files, format_path), "\n") },
    { "tools", tool_names[1] and table.concat(tool_names, ", ") or "none" },
  }
  if ctx.tui then
    table.insert(rows, { "theme", (ctx.tui.theme()) })
  end
  output.emit_table(conversation, "Status", rows)
end

---@param session_message panto.Message
---@return string
local function get_category(session_message)
  if session_message.role == "tool" then
    return "results of " .. message.to_wire_name(tostring(session_message.name))
  elseif session_message.summary then
    return "summary"
  end
  return session_message.role == "user" and "your messages" or "replies"
end

---@async
---@param agent panto.Agent
---@return table<string, integer> token_counts By category.
local function estimate_categories(agent)
  local view = agent.session.view
  local token_counts = {
    ["system prompt"] = token_estimate.estimate_text(table.concat(view.system or agent:build_system_prompt())),
    ["tool definitions"] = toolset.get_toolset(agent:tools()).tokens,
  }
  for _, session_message in ipairs(view.messages) do
    local category = get_category(session_message)
    token_counts[category] = (token_counts[category] or 0) + token_estimate.estimate_message(session_message)
  end
  return token_counts
end

---@async
---@param conversation panto.Conversation
function M.show_context(conversation)
  local agent = conversation.agent
  local token_counts = estimate_categories(agent)
  local total = 0
  for _, token_count in pairs(token_counts) do
    total = total + token_count
  end
  local categories = tables.list_keys(token_counts)
  table.sort(categories, function(left, right)
    if token_counts[left] == token_counts[right] then
      return left < right
    end
    return token_counts[left] > token_counts[right]
  end)
  local rows = tables.map(categories, function(category)
    local bar = ("■"):rep(math.ceil(token_counts[category] / math.max(total, 1) * BAR_COLUMNS))
    return { category, ("%5s  %s"):format(format.format_tokens(token_counts[category]), bar) }
  end)
  if agent.session.view.system then
    table.insert(rows, { "in use", describe_context_usage(agent) })
  else
    table.insert(rows, { "in use", format.format_tokens(total) .. " tokens" })
  end
  local threshold = token_estimate.get_compaction_threshold(agent.model, agent.host.config.compaction)
  if threshold then
    table.insert(rows, { "compacts at", format.format_tokens(threshold) .. " tokens" })
  end
  output.emit_table(conversation, "Context, estimated from lengths", rows)
end

return M
