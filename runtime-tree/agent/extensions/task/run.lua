--- Runs one subagent. As a child of the calling agent, it shares that agent's limits, costs and permissions.
local panto = require "panto"
local uv = require "luv"

local M = {}

local ROLE_PROMPT <const> = "You are a subagent. Another agent gave you this task, cannot answer questions, and sees only your "
  .. "final answer, so make that complete."
local WRITING_TOOL_NAMES <const> = { "std.edit", "std.write", "std.apply_patch" }

--- Returns the tools that `names` selects or, with `is_excluded`, the others. Names of inactive tools are ignored.
---@param tools panto.Tool[]
---@param names string[] A name that ends in `*` is a prefix.
---@param is_excluded boolean
---@return panto.Tool[]
local function filter_tools(tools, names, is_excluded)
  local selected_tools = {}
  for _, tool in ipairs(tools) do
    local is_named = false
    for _, name in ipairs(names) do
      local pattern = "tool:" .. name:lower():gsub("%*$", "**")
      if panto.policy.matches(pattern, "tool:" .. tool.name:lower()) or "std." .. name:lower() == tool.name then
        is_named = true
      end
    end
    if is_named ~= is_excluded then
      table.insert(selected_tools, tool)
    end
  end
  return selected_tools
end

--- Returns the tools of `parent` that `profile` allows. `std.task` is excluded, so subagents do not nest.
---@param profile std.task.Profile
---@param parent panto.Agent
---@return panto.Tool[]? tools
---@return string? err
local function select_tools(profile, parent)
  local available_tools, tools_by_name = {}, {}
  for _, tool in ipairs(parent.own_tools or panto.ext.tools()) do
    if tool.name ~= "std.task" then
      local short_name = tool.name:lower():gsub("^std%.", "")
      table.insert(available_tools, tool)
      tools_by_name[short_name] = tool
      tools_by_name[tool.name:lower()] = tool
    end
  end
  if profile.fields.read_only then
    available_tools = filter_tools(available_tools, WRITING_TOOL_NAMES, true)
  end
  if profile.is_foreign then
    local allowed_tools = filter_tools(available_tools, profile.fields.tools or { "*" }, false)
    return filter_tools(allowed_tools, profile.fields.disallowed_tools or {}, true)
  elseif profile.fields.tools == nil then
    return available_tools
  end
  local tools, seen_tools = {}, {}
  -- The field is a YAML list or a comma-separated string.
  for name in panto.json.encode(profile.fields.tools):gmatch '[^%s,"%[%]{}]+' do
    local tool = tools_by_name[name:lower()]
    if not tool then
      return nil, ("%s: `tools` names %s, which is not an active tool"):format(profile.path, name)
    elseif not seen_tools[tool] then
      seen_tools[tool] = true
      table.insert(tools, tool)
    end
  end
  return tools
end

---@param event panto.Event
---@return string
local function describe_call(event)
  local view = panto.ext.ui.describe { name = event.name, input = event.input }
  return panto.text.summary(view and view.title or event.name, 120) .. "\n"
end

---@async
---@param profile std.task.Profile
---@param ctx panto.ToolContext
---@return panto.Agent? subagent
---@return string? err
local function create_subagent(profile, ctx)
  local tools, err = select_tools(profile, ctx.agent)
  if not tools then
    return nil, err
  end
  local system = { table.unpack(ctx.session.view.system or {}) }
  table.insert(system, panto.text.trim(ROLE_PROMPT .. "\n\n" .. profile.body))
  local fields = profile.fields
  local options = {
    system = system,
    tools = tools,
    model = fields.model ~= "inherit" and fields.model or nil,
    reasoning = fields.reasoning,
    read_only = fields.read_only,
    max_requests = fields.max_requests,
  }
  local ok, result = pcall(panto.agent, options)
  if not ok and profile.is_foreign and options.model then
    -- No provider has the model that the other agent would use, so the subagent inherits its parent's.
    options.model = nil
    ok, result = pcall(panto.agent, options)
  end
  if not ok then
    return nil, ("%s: %s"):format(profile.path, result)
  end
  return result
end

---@async
---@param profile_name string
---@param profile std.task.Profile
---@param prompt string
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.run_subagent(profile_name, profile, prompt, ctx)
  local subagent, err = create_subagent(profile, ctx)
  if not subagent then
    return nil, err
  end
  subagent.label = profile_name .. ": " .. prompt

  local call_count = 0
  subagent:listen(function(event)
    if event.type == "tool_call" then
      call_count = call_count + 1
      ctx.progress(describe_call(event))
    elseif event.type == "retry" then
      ctx.progress("retrying: " .. event.message .. "\n")
    elseif event.type == "warning" then
      ctx.ui.notify(event.message, "warning")
    end
  end)
  local start_ms = uv.now()
  local result, run_error = subagent:run(prompt)
  if not result then
    return nil, "The subagent stopped: " .. run_error
  end
  local usage = result.usage
  local details = {
    calls = call_count,
    cost = result.cost,
    duration_ms = uv.now() - start_ms,
    tokens = usage.input + usage.cache_read + usage.cache_write + usage.output,
  }
  return { output = result.text, details = details }
end

return M
