--- The registered tools, commands, protocols, themes, key bindings, views, capabilities and hooks.
---
--- The latest registration of a name wins, and removing it restores the previous one.
local lazy_require = require "std.util.lazy_require"

local async = require "std.system.async"
local message = lazy_require "std.services.message"
local tables = require "std.util.tables"
local toolset = lazy_require "std.agent.toolset"

local M = {}

local KINDS <const> = {
  "flag",
  "subcommand",
  "provider",
  "entry_view",
  "tool",
  "command",
  "protocol",
  "theme",
  "key",
  "view",
  "renderer",
  "hook",
  "capability",
}
local EMPTY <const> = {}

---@alias panto.RegistryKind
---| "flag"
---| "subcommand"
---| "provider"
---| "entry_view"
---| "tool"
---| "command"
---| "protocol"
---| "theme"
---| "key"
---| "view"
---| "renderer"
---| "hook"
---| "capability"

---@class panto.Registration
---@field name string
---@field value any
---@field owner? string The entry that registered it. Nil for panto's own and a script's, which a reload retains.
---@field wire_name? string Only tools have one.

---@class panto.RegistryError
---@field code "invalid_tool"|"wire_name_conflict"
---@field message string

-- An extension that catches the error can use it as it would a string.
local ERROR_METATABLE <const> = {
  __tostring = function(err)
    return err.message
  end,
  __concat = function(left, right)
    return tostring(left) .. tostring(right)
  end,
}

---@class panto.Registry
---@field private registrations table<panto.RegistryKind, panto.Registration[]>
---@field private indexes table<panto.RegistryKind, table> Built on demand, and dropped when a kind changes.
---@field private owners table<string, true> The owners that have registered something.
---@field private overridable table<string, fun()> The unregister functions of plugins' items and fallback tools.
---@field private tools_by_wire_name table<string, panto.Registration>
local Registry = {}
Registry.__index = Registry

--- Returns the name of the entry whose code is running.
---@return string?
local function get_running_owner()
  local task = async.get_current_task()
  return task and task.context.owner
end

---@param kind panto.RegistryKind
---@param name string
---@return string
local function get_slot(kind, name)
  return kind .. " " .. (kind == "tool" and message.to_wire_name(name) or name)
end

--- Removes a plugin's registration or a fallback tool of `name`, if there is one.
---@private
---@param kind panto.RegistryKind
---@param name string
function Registry:evict_overridable_item(kind, name)
  if not next(self.overridable) then
    return
  end
  local slot = get_slot(kind, name)
  local unregister = self.overridable[slot]
  if unregister then
    self.overridable[slot] = nil
    unregister()
  end
end

---@private
---@param registration panto.Registration
function Registry:release_wire_name(registration)
  if self.tools_by_wire_name[registration.wire_name] == registration then
    self.tools_by_wire_name[registration.wire_name] = nil
  end
end

---@param kind panto.RegistryKind
---@param name string
---@param value any
---@param owner? string The running entry by default.
---@return fun() unregister
function Registry:add_item(kind, name, value, owner)
  self:evict_overridable_item(kind, name)
  local registration = { name = name, value = value, owner = owner or get_running_owner() }
  table.insert(self.registrations[kind], registration)
  self.indexes[kind] = nil
  if registration.owner then
    self.owners[registration.owner] = true
  end
  if kind == "tool" then
    registration.wire_name = message.to_wire_name(name)
    self.tools_by_wire_name[registration.wire_name] = registration
  end
  return function()
    self:release_wire_name(registration)
    tables.remove_value(self.registrations[kind], registration)
    self.indexes[kind] = nil
  end
end

--- Registers an item for a plugin, which loses the name when trusted code registers it.
---@param kind panto.RegistryKind
---@param name string
---@param value any
---@param plugin_name string
function Registry:add_overridable_item(kind, name, value, plugin_name)
  self.overridable[get_slot(kind, name)] = self:add_item(kind, name, value, plugin_name)
end

--- Validates and registers a tool.
---@param tool panto.Tool
---@return fun()? unregister
---@return panto.RegistryError? err
function Registry:add_tool(tool)
  local is_valid, err = pcall(toolset.declare_tool, tool)
  if not is_valid then
    return nil, setmetatable({ code = "invalid_tool", message = tostring(err) }, ERROR_METATABLE)
  end
  if tool.fallback and self:find_tool_by_wire_name(tool.name) then
    return function() end
  end
  self:evict_overridable_item("tool", tool.name)
  local existing = self:find_tool_by_wire_name(tool.name)
  if existing then
    local template = "the tools %s and %s have the same wire name; rename one, or deny one under [extensions]"
    local conflict = { code = "wire_name_conflict", message = template:format(existing.name, tool.name) }
    return nil, setmetatable(conflict, ERROR_METATABLE)
  end
  local unregister = self:add_item("tool", tool.name, tool)
  if tool.fallback then
    self.overridable[get_slot("tool", tool.name)] = unregister
  end
  return unregister
end

--- Returns whether `err` is the error of `add_tool` for two tools that a model could not distinguish.
---@param err any
---@return boolean
function M.is_wire_name_conflict(err)
  return getmetatable(err) == ERROR_METATABLE and err.code == "wire_name_conflict"
end

---@param event_type string
---@param handler async fun(event: panto.Event, ctx: panto.Context): any
---@param options? { timeout_ms: number?, quiet: boolean? }
---@param owner_label? string Names one of panto's own hooks in messages.
---@return fun() unregister
function Registry:add_hook(event_type, handler, options, owner_label)
  local hook = tables.merge(options, { handler = handler, owner = owner_label or get_running_owner() or "the script" })
  return self:add_item("hook", event_type, hook)
end

--- Removes the registrations of `owner`, or of every owner if it is nil.
---@param owner? string
---@return boolean had_registrations
function Registry:remove_by_owner(owner)
  if owner and not self.owners[owner] then
    return false
  end
  for kind, registrations in pairs(self.registrations) do
    local retained = {}
    for _, registration in ipairs(registrations) do
      if registration.owner and registration.owner == (owner or registration.owner) then
        self:release_wire_name(registration)
      else
        table.insert(retained, registration)
      end
    end
    self.registrations[kind] = retained
  end
  self.indexes = {}
  if owner then
    self.owners[owner] = nil
  end
  return true
end

--- An entry's registration outranks panto's own, whichever came first, and both outrank a fallback.
---@param registration panto.Registration
---@return integer
local function get_priority(registration)
  if type(registration.value) == "table" and registration.value.fallback then
    return 0
  end
  return registration.owner and 2 or 1
end

--- Returns the winning registration of each name.
---@private
---@param kind panto.RegistryKind
---@return { by_name: table<string, panto.Registration>, values: any[] }
function Registry:get_index(kind)
  if self.indexes[kind] then
    return self.indexes[kind]
  end
  local index = { by_name = {}, values = {} }
  for _, registration in ipairs(self.registrations[kind]) do
    local existing = index.by_name[registration.name]
    if not existing or get_priority(existing) <= get_priority(registration) then
      index.by_name[registration.name] = registration
    end
  end
  for _, registration in ipairs(self.registrations[kind]) do
    if index.by_name[registration.name] == registration then
      table.insert(index.values, registration.value)
    end
  end
  self.indexes[kind] = index
  return index
end

---@param kind panto.RegistryKind
---@param name string
---@return any value
---@return string? owner
function Registry:get_item(kind, name)
  local registration = self:get_index(kind).by_name[name] or EMPTY
  return registration.value, registration.owner
end

--- Returns the active items in registration order. The list is the same table until an item of `kind` changes.
---@param kind panto.RegistryKind
---@return any[]
function Registry:list_items(kind)
  return self:get_index(kind).values
end

---@param event_type string
---@return panto.Hook[]
function Registry:list_hooks(event_type)
  if not self.indexes.hook then
    local hooks_by_event = {}
    for _, registration in ipairs(self.registrations.hook) do
      hooks_by_event[registration.name] = hooks_by_event[registration.name] or {}
      table.insert(hooks_by_event[registration.name], registration.value)
    end
    self.indexes.hook = hooks_by_event
  end
  return self.indexes.hook[event_type] or EMPTY
end

--- Returns the tool that has the same wire name as `name`.
---@param name string
---@return panto.Tool?
function Registry:find_tool_by_wire_name(name)
  return (self.tools_by_wire_name[message.to_wire_name(name)] or EMPTY).value
end

---@return panto.Registry
function M.new()
  local self = { registrations = {}, indexes = {}, owners = {}, overridable = {}, tools_by_wire_name = {} }
  for _, kind in ipairs(KINDS) do
    self.registrations[kind] = {}
  end
  return setmetatable(self, Registry)
end

return M
