--- Maps keys to actions: the defaults, `[tui.keys]`, and the keys that extensions register.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

--- Each entry has an action, its keys, and a description if `/help` lists it.
---@type [string, string, string?][]
local DEFAULT_BINDINGS <const> = {
  { "submit", "enter", "Send; during a turn, steer it" },
  { "newline", "shift+enter ctrl+j alt+enter", "New line" },
  { "queue", "ctrl+q", "Send when the turn has ended" },
  { "take_back", "alt+up", "Take a queued message back" },
  { "interrupt", "escape", "Interrupt, or close a list; twice for /tree" },
  { "clear", "ctrl+c", "Clear the draft; twice to quit" },
  { "quit", "ctrl+d", "Quit, when the draft is empty" },
  { "complete", "tab", "Complete a /command or an @file" },
  { "history_search", "ctrl+r", "Search earlier prompts" },
  { "external_editor", "ctrl+g", "Edit the draft in your editor" },
  { "paste_image", "ctrl+v alt+v", "Attach the clipboard's image" },
  { "toggle_tools", "ctrl+o", "View the transcript with all tool output" },
  { "undo", "ctrl+_ ctrl+- ctrl+/ ctrl+shift+-", "Undo" },
  { "redraw", "ctrl+l", "Clear the screen" },
  { "suspend", "ctrl+z", "Suspend" },
  { "redo", "alt+_ alt+shift+- ctrl+shift+z" },
  { "left", "left ctrl+b" },
  { "right", "right ctrl+f" },
  { "up", "up ctrl+p" },
  { "down", "down ctrl+n" },
  { "page_up", "pageup" },
  { "page_down", "pagedown" },
  { "word_left", "alt+b alt+left ctrl+left" },
  { "word_right", "alt+f alt+right ctrl+right" },
  { "line_start", "home ctrl+a" },
  { "line_end", "end ctrl+e" },
  { "draft_start", "ctrl+home alt+< alt+shift+," },
  { "draft_end", "ctrl+end alt+> alt+shift+." },
  { "delete_left", "backspace shift+backspace ctrl+h" },
  { "delete_right", "delete" },
  { "kill_word_left", "alt+backspace ctrl+backspace" },
  { "kill_word_right", "alt+d ctrl+delete" },
  { "kill_to_space", "ctrl+w" },
  { "kill_to_start", "ctrl+u" },
  { "kill_to_end", "ctrl+k" },
  { "yank", "ctrl+y" },
  { "transpose", "ctrl+t" },
}
local MODIFIERS <const> = { "ctrl", "alt", "shift", "super" }
local KEY_ALIASES <const> = { esc = "escape", ["return"] = "enter", del = "delete", control = "ctrl", meta = "alt" }
local NAMED_KEYS <const> = tables.to_set(
  text.split("enter escape tab space backspace delete insert up down left right home end pageup pagedown", " ")
)
local KEY_LABELS <const> = { escape = "Esc", pageup = "PgUp", pagedown = "PgDn" }

--- Returns the key name that the input decoder uses for `name`, or nil if `name` is not a valid key.
---@param name any
---@return string?
function M.normalize_key(name)
  if type(name) ~= "string" or name == "" then
    return nil
  end
  local prefix, base = name:lower():match "^(.-)([^+]*.)$"
  local modifiers = {}
  for modifier in prefix:gmatch "[^+]+" do
    modifiers[KEY_ALIASES[modifier] or modifier] = true
  end
  local parts = tables.filter(MODIFIERS, function(modifier)
    return modifiers[modifier]
  end)
  base = KEY_ALIASES[base] or base
  local has_unknown_modifier = #parts < #tables.list_keys(modifiers)
  local is_modified_character = utf8.len(base) == 1 and (modifiers.ctrl or modifiers.alt or modifiers.super)
  if has_unknown_modifier or not (is_modified_character or NAMED_KEYS[base] or base:find "^f%d%d?$") then
    return nil
  end
  table.insert(parts, base)
  return table.concat(parts, "+")
end

--- Returns `key` as it is displayed, such as "Ctrl+O".
---@param key string
---@return string
local function format_key(key)
  return (key:gsub("%a+", function(word)
    return KEY_LABELS[word] or word:sub(1, 1):upper() .. word:sub(2)
  end))
end

---@class panto.Keymap
---@field private registry panto.Registry
---@field private actions_by_key table<string, string>
---@field private keys_by_action table<string, string[]>
local Keymap = {}
Keymap.__index = Keymap

--- Makes `keys` the only keys of `action`, and removes them from other actions.
---@private
---@param action string
---@param keys string[]
function Keymap:bind_keys(action, keys)
  for _, key in ipairs(self.keys_by_action[action] or {}) do
    self.actions_by_key[key] = nil
  end
  for _, key in ipairs(keys) do
    local previous_action = self.actions_by_key[key]
    if previous_action then
      tables.remove_value(self.keys_by_action[previous_action] or {}, key)
    end
    self.actions_by_key[key] = action
  end
  self.keys_by_action[action] = keys
end

--- Applies one setting of `[tui.keys]`.
---@private
---@param action string An action or a `/command`.
---@param value any A key or a list of keys.
---@return string? err
function Keymap:apply_setting(action, value)
  if not (self.keys_by_action[action] or action:find "^/.") then
    local suggestion = text.format_suggestion(action, tables.list_keys(self.keys_by_action))
    return ("[tui.keys] has no action %s%s"):format(action, suggestion)
  end
  local names = type(value) == "table" and value or { value }
  local keys = tables.map(names, M.normalize_key)
  local is_list = names[1] ~= nil or next(names) == nil
  if not is_list or #keys < #names then
    return ('[tui.keys] %s must be a key such as "ctrl+t", or a list of keys'):format(action)
  end
  self:bind_keys(action, keys)
end

--- Resets the keymap to the defaults and applies `[tui.keys]`. Invalid settings are skipped.
---@param settings table<string, any>
---@return string[] errors One for each invalid setting, and for each invalid key that an extension registered.
function Keymap:apply_settings(settings)
  self.actions_by_key = {}
  self.keys_by_action = {}
  for _, default in ipairs(DEFAULT_BINDINGS) do
    self:bind_keys(default[1], text.split(default[2], " "))
  end
  local errors = {}
  for _, name in ipairs(tables.list_keys(settings)) do
    local err = self:apply_setting(tostring(name), settings[name])
    if err then
      table.insert(errors, err)
    end
  end
  for _, binding in ipairs(self.registry:list_items "key") do
    if not M.normalize_key(binding.key) then
      table.insert(errors, ("an extension binds %q, which is not a valid key"):format(binding.key))
    end
  end
  return errors
end

---@param key? string
---@return string? action
function Keymap:get_action(key)
  return self.actions_by_key[key]
end

--- Returns the binding that an extension registered for `key`.
---@param key string
---@return panto.KeyBinding? binding
---@return string? owner
function Keymap:find_binding(key)
  for _, binding in ipairs(self.registry:list_items "key") do
    if M.normalize_key(binding.key) == key then
      return self.registry:get_item("key", binding.key:lower())
    end
  end
end

--- Returns the first key of `action` as it is displayed, such as "Ctrl+O".
---@param action string
---@return string
function Keymap:get_label(action)
  return format_key(self.keys_by_action[action][1] or "(no key)")
end

--- Returns the keys that `/help` lists, at most two for each action.
---@return { keys: string, description: string }[]
function Keymap:list_help_entries()
  local entries = {}
  local function add_entry(keys, description)
    if description and keys[1] then
      local labels = tables.map({ keys[1], keys[2] }, format_key)
      table.insert(entries, { keys = table.concat(labels, ", "), description = description })
    end
  end
  for _, default in ipairs(DEFAULT_BINDINGS) do
    add_entry(self.keys_by_action[default[1]], default[3])
  end
  for _, action in ipairs(tables.list_keys(self.keys_by_action)) do
    add_entry(self.keys_by_action[action], action:match "^/.*")
  end
  for _, binding in ipairs(self.registry:list_items "key") do
    add_entry({ M.normalize_key(binding.key) }, binding.description or "(an extension's)")
  end
  return entries
end

--- Returns a keymap with the default bindings.
---@param registry panto.Registry
---@return panto.Keymap
function M.new(registry)
  local keymap = setmetatable({ registry = registry }, Keymap)
  keymap:apply_settings {}
  return keymap
end

return M
