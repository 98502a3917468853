--- Evaluates sources, resolves which entry owns each name, and activates the entries that the policy allows.
local Deadline = require "std.system.async.deadline"
local Registry = require "std.extensions.registry"
local activation_policy = require "std.extensions.activation_policy"
local async = require "std.system.async"
local hooks = require "std.agent.hooks"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local load_errors = lazy_require "std.extensions.load_errors"
local source_location = lazy_require "std.services.config.source_location"

local M = {}

local TIMEOUT_MS <const> = 10000

--- A tool table, or a name with an `activate` function.
---@class panto.Entry
---@field name string
---@field activate? async fun()
---@field handler? function
---@field replaces? string
---@field forward? function

---@class panto.EntryStatus
---@field name string
---@field entry panto.Entry
---@field source panto.Source
---@field state "active"|"denied"|"shadowed"|"failed"
---@field rule? panto.EntryRule The rule that decided its state.
---@field shadows panto.Source[]
---@field problem? string The error message, if it failed.

---@class panto.LoadReport
---@field entries panto.EntryStatus[] From the lowest rank to the highest, followed by the plugins in the same order.
---@field problems string[] Errors that each affect one source or entry; the others load.
---@field conflicts string[] Ambiguities that the user must resolve before an agent starts.
---@field plugins? panto.PluginSet Nil if there is no plugin.
---@field content? panto.ContentState Nil until an entry has read text for the model.

--- Calls `process_item` for each item, with a timeout for each. The calls share a task until one fails or times out,
--- because a task and a timer for each would cost more than most sources do.
---@async
---@generic T
---@param host panto.ExtensionHost
---@param items T[]
---@param process_item async fun(item: T)
---@param on_failure fun(item: T, err: any)
local function process_with_timeout(host, items, process_item, on_failure)
  local index = 1
  while items[index] do
    local deadline <close> = Deadline.new(TIMEOUT_MS)
    -- An entry does not belong to the agent whose command started the reload.
    local context = { extension_host = host, agent = false, deadline = deadline }
    local task = hooks.spawn_with_context(context, function()
      while items[index] do
        process_item(items[index])
        index = index + 1
        deadline:reset_timeout()
      end
    end)
    deadline:watch_task(task)
    local ok, err = hooks.supervise_task(task)
    if not ok then
      if async.is_cancelled(err) then
        err = ("still running after %d s"):format(TIMEOUT_MS // 1000)
      end
      on_failure(items[index], err)
      index = index + 1
    end
  end
end

--- Returns the list of entries in a source's return value. Raises if it is invalid.
---@param value any
---@return panto.Entry[]
local function parse_entries(value)
  if type(value) ~= "table" then
    error("must return an entry or a list of entries", 0)
  end
  local is_single_entry = next(value) ~= nil and value[1] == nil
  local entries = is_single_entry and { value } or value
  for _, entry in ipairs(entries) do
    if type(entry) ~= "table" or type(entry.name) ~= "string" or not entry.name:find "^%S+$" then
      error('an entry needs a `name`, such as "acme.greet"', 0)
    elseif type(entry.handler or entry.forward) ~= "function" and type(entry.activate) ~= "function" then
      error(("the entry %s needs a `handler` function (a tool) or an `activate` function"):format(entry.name), 0)
    end
  end
  return entries
end

--- Attributes to `owner` everything that the running task registers or spawns from now on.
---@param owner string
local function set_task_owner(owner)
  local task = assert(async.get_current_task())
  task.context = tables.merge(task.context, { owner = owner })
end

---@param source panto.Source
---@return string
local function get_source_owner(source)
  return "the source " .. source.path
end

--- Adds the entries of `sources` to `report`, and activates none.
---@async
---@param host panto.ExtensionHost
---@param sources panto.Source[]
---@param report panto.LoadReport
function M.evaluate_sources(host, sources, report)
  process_with_timeout(host, sources, function(source)
    local owner = get_source_owner(source)
    set_task_owner(owner)
    local entries = parse_entries(host.modules:evaluate_source(source))
    if host.registry:remove_by_owner(owner) then
      error("registers something while it is being read; do that in an entry's `activate`", 0)
    end
    for _, entry in ipairs(entries) do
      table.insert(report.entries, { name = entry.name, entry = entry, source = source, shadows = {} })
    end
  end, function(source, err)
    host.registry:remove_by_owner(get_source_owner(source))
    table.insert(report.problems, load_errors.format_source_error(source, err))
  end)
end

---@param source panto.Source
---@return boolean
local function is_user_source(source)
  -- The rocks that the user installs are listed in the base layer.
  if source.layer == "base" then
    return not source.asset
  end
  return source.layer == "user" or source.layer == "command line"
end

--- Sets the state of each entry in `report`.
---@param rules panto.EntryRule[]
---@param report panto.LoadReport
function M.resolve_states(rules, report)
  local statuses_by_name = {}
  for _, status in ipairs(report.entries) do
    local is_allowed, rule = activation_policy.decide_activation(rules, status.name, is_user_source(status.source))
    status.state = is_allowed and "active" or "denied"
    status.rule = rule
    if statuses_by_name[status.name] then
      load_errors.resolve_duplicate(status, statuses_by_name[status.name], report)
    end
    statuses_by_name[status.name] = status
  end
  -- A user who denies a tool must not get its replacement, unless a rule names that.
  for _, status in ipairs(report.entries) do
    local replaced = statuses_by_name[status.entry.replaces]
    local is_named = status.rule ~= nil and status.rule.pattern == status.name
    if replaced and replaced.state == "denied" and status.state == "active" and not is_named then
      status.state = "denied"
      status.rule = replaced.rule
    end
  end
  -- The model calls std.shell `shell`, so a user who denies that name assumes that the tool is off.
  for _, rule in ipairs(rules) do
    if statuses_by_name["std." .. rule.pattern] and not statuses_by_name[rule.pattern] then
      local path = { "extensions", rule.allow and "allow" or "deny" }
      local message = ("holds %q, which names no entry (did you mean std.%s?)"):format(rule.pattern, rule.pattern)
      table.insert(report.problems, source_location.describe_setting(rule.layer, path, message))
    end
  end
end

--- Activates the allowed entries of `report`, except for plugins.
---@async
---@param host panto.ExtensionHost
---@param report panto.LoadReport
function M.activate_entries(host, report)
  local allowed = tables.filter(report.entries, function(status)
    return status.state == "active" and status.source.kind ~= "plugin"
  end)
  process_with_timeout(host, allowed, function(status)
    set_task_owner(status.name)
    if status.entry.handler or status.entry.forward then
      local unregister, err = host.registry:add_tool(status.entry --[[@as panto.Tool]])
      if not unregister then
        error(err, 0)
      end
    end
    if status.entry.activate then
      status.entry.activate()
    end
  end, function(status, err)
    host.registry:remove_by_owner(status.name)
    status.state = "failed"
    status.problem = load_errors.format_source_error(status.source, err)
    table.insert(Registry.is_wire_name_conflict(err) and report.conflicts or report.problems, status.problem)
  end)
end

return M
