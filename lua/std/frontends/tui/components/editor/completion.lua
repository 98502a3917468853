--- Completes the token at the cursor: a `/command`, its argument, or an `@file`.
local async = require "std.system.async"
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local file_indexes = lazy_require "std.frontends.tui.components.editor.file_index"
local fs = lazy_require "std.system.fs"
local fuzzy = lazy_require "std.frontends.tui.render.fuzzy"
local menus = lazy_require "std.frontends.tui.components.menu"
local paths = lazy_require "std.system.path"

local M = {}

local MAX_CANDIDATES <const> = 50
local MAX_MENU_ROWS <const> = 8
local MAX_TOKEN_BYTES <const> = 512
local RESCAN_INTERVAL_MS <const> = 5000

---@class panto.CompletionToken
---@field kind "command"|"argument"|"file"
---@field offset integer The start of the text that a candidate replaces.
---@field query string
---@field command? panto.Command The command whose argument this is.
---@field has_results? boolean The menu lists the candidates for this query, and not for an earlier one.
---@field has_selection? boolean The user has moved the menu's selection.

---@class panto.Completion: panto.Component
---@field private buffer panto.Buffer
---@field private screen panto.Screen
---@field private registry panto.Registry
---@field private root_directory? string The base of `@` mentions, which are not completed until it is set.
---@field private token? panto.CompletionToken
---@field private menu? panto.Menu
---@field private search_task? panto.Task
---@field private file_index? panto.FileIndex
---@field private last_scan_time number `math.huge` during a scan.
local Completion = {}
Completion.__index = Completion

---@param directory string
function Completion:set_root_directory(directory)
  self.root_directory = directory
end

---@return boolean
function Completion:is_open()
  return self.menu ~= nil
end

---@private
---@return panto.CompletionToken?
function Completion:find_token()
  local offset = math.max(self.buffer.cursor - MAX_TOKEN_BYTES, 0)
  local prefix = self.buffer.text:sub(offset + 1, self.buffer.cursor)
  local mention_index, query = prefix:match '^.*%f[^%s(\0\x80-\xFF]()@"([^"\n]*)$'
  if not mention_index then
    mention_index, query = prefix:match "^.*%f[^%s(\0\x80-\xFF]()@(%S*)$"
  end
  if mention_index and self.root_directory then
    return { kind = "file", offset = offset + mention_index - 1, query = query }
  elseif offset > 0 then
    return nil
  elseif prefix:find "^/[^/%s]*$" then
    return { kind = "command", offset = 0, query = prefix:sub(2) }
  end
  local name, argument = prefix:match "^/(%S+) +([^\n]*)$"
  local command = name and self.registry:get_item("command", name)
  if command and command.complete then
    return { kind = "argument", offset = #prefix - #argument, query = argument, command = command }
  end
end

--- Displays `candidates`, unless `token` is no longer the one at the cursor.
---@private
---@param token panto.CompletionToken
---@param candidates panto.MenuItem[]
function Completion:show_candidates(token, candidates)
  if token ~= self.token then
    return
  end
  local selected_index
  if self.menu and token.has_selection then
    selected_index = self.menu.selected_index
  end
  self.menu = candidates[1] and menus.new(candidates, selected_index)
  token.has_results = true
  self.screen:request_frame(true)
end

--- Returns the commands that match `query`. An exact match is first.
---@private
---@param query string
---@return panto.MenuItem[]
function Completion:match_commands(query)
  local names = tables.map(self.registry:list_items "command", function(command)
    return "/" .. command.name
  end)
  local candidates = {}
  for _, match in ipairs(fuzzy.find_matches(names, query)) do
    local command = self.registry:get_item("command", match.text:sub(2))
    local candidate = tables.merge(match, { description = command.description and tostring(command.description) })
    table.insert(candidates, command.name == query and 1 or #candidates + 1, candidate)
  end
  return candidates
end

--- Completes a path that the file index does not cover, one directory at a time.
---@param query string Contains a slash.
---@param root_directory string
---@return panto.MenuItem[]
local function match_directory_entries(query, root_directory)
  local directory, name_prefix = query:match "^(.*/)(.*)$"
  local names, kinds = fs.list(paths.absolute(directory, root_directory))
  local matching_paths = {}
  for _, name in ipairs(names or {}) do
    if text.starts_with(name, name_prefix) then
      table.insert(matching_paths, directory .. name .. (kinds[name] == "directory" and "/" or ""))
    end
  end
  return fuzzy.find_matches(matching_paths, "", MAX_CANDIDATES)
end

---@private
---@async
---@param token panto.CompletionToken
function Completion:search_candidates(token)
  local candidates
  if token.command then
    local arguments = tables.map(token.command.complete(token.query) or {}, tostring)
    candidates = fuzzy.find_matches(arguments, token.query, MAX_CANDIDATES)
  elseif token.query:find "^[~.]?%.?/" then
    candidates = match_directory_entries(token.query, self.root_directory)
  else
    candidates = self.file_index:search_paths(token.query, MAX_CANDIDATES)
  end
  self:show_candidates(token, candidates)
end

---@private
function Completion:restart_search()
  if self.search_task then
    self.search_task:cancel()
    self.search_task = nil
  end
  if self.token and self.token.kind ~= "command" then
    self.search_task = async.spawn(self.search_candidates, self, self.token)
  end
end

---@private
function Completion:handle_index_change()
  local is_searching = self.search_task ~= nil and not self.search_task.done
  -- If every batch of paths restarted the search, no search would finish.
  if self.token and self.token.kind == "file" and (self.file_index.is_complete or not is_searching) then
    self:restart_search()
  end
end

---@private
function Completion:start_scan()
  self.file_index = self.file_index or file_indexes.new(self.root_directory)
  self.last_scan_time = math.huge
  async.spawn(function()
    self.file_index:scan_directory(function()
      self:handle_index_change()
    end)
    self.last_scan_time = uv.now()
  end)
end

function Completion:close_menu()
  self.token = nil
  self.menu = nil
  self:restart_search()
end

--- Updates the menu after an edit of the buffer.
function Completion:update_candidates()
  local token = self:find_token()
  if not token then
    return self:close_menu()
  end
  local is_same_kind = self.token ~= nil and self.token.kind == token.kind
  self.token = token
  if not is_same_kind then
    self.menu = nil
  end
  if token.kind == "command" then
    self:show_candidates(token, self:match_commands(token.query))
  elseif token.kind == "file" and not is_same_kind and uv.now() > self.last_scan_time + RESCAN_INTERVAL_MS then
    self:start_scan()
  end
  self:restart_search()
end

--- Returns the text that replaces a token. A directory has no closing quote or space, so that completion continues.
---@param kind "command"|"argument"|"file"
---@param candidate string
---@return string
local function format_replacement(kind, candidate)
  local is_directory = candidate:sub(-1) == "/"
  local opening = ""
  local closing = " "
  if kind == "file" and candidate:find "%s" then
    opening = '@"'
    closing = '" '
  elseif kind == "file" then
    opening = "@"
  end
  if kind == "argument" or is_directory then
    closing = ""
  end
  return opening .. text.to_valid_utf8(candidate) .. closing
end

---@param value string
---@param suffix string
---@return boolean
local function has_suffix(value, suffix)
  return value:sub(#value - #suffix + 1) == suffix
end

---@private
function Completion:accept_selection()
  local buffer = self.buffer
  local token = assert(self.token)
  local replacement = format_replacement(token.kind, self.menu:get_selected_item().text)
  -- The text after the cursor is preserved, unless the replacement ends with it.
  local following_text = buffer.text:match(has_suffix(replacement, " ") and "^%S* ?" or "^%S*", buffer.cursor + 1)
  local end_offset = buffer.cursor
  if has_suffix(replacement, following_text) or has_suffix(replacement, following_text .. " ") then
    end_offset = end_offset + #following_text
  end
  buffer:replace_range(token.offset, end_offset, replacement)
  self:close_menu()
  if token.kind ~= "argument" then
    self:update_candidates()
  end
end

--- Returns whether Enter accepts the selected item. An argument may be any text, so its menu has no selection until
--- the user moves to one.
---@private
---@return boolean
function Completion:has_selection()
  return self.token.kind ~= "argument" or self.token.has_selection == true
end

--- Returns false if the editor should handle `action`, which for `submit` may follow a completion.
function Completion:handle_input(_, action)
  local menu = self.menu
  local token = self.token
  if not (menu and token) then
    return false
  elseif (action == "down" and not self:has_selection()) or menu:apply_action(action) then
    token.has_selection = true
    return true
  elseif action == "interrupt" then
    self:close_menu()
    return true
  end
  local is_new_path = token.kind == "file" and token.has_results and menu:get_selected_item().text ~= token.query
  if action == "complete" or (action == "submit" and is_new_path) then
    self:accept_selection()
    return true
  elseif action == "submit" and token.kind ~= "file" and self:has_selection() then
    self:accept_selection()
  end
  return false
end

function Completion:render(width, height, palette)
  local menu = self.menu
  if not menu then
    return {}
  end
  local rows = menu:render(width, math.min(MAX_MENU_ROWS, height - 1), palette, self:has_selection() and "  " or nil)
  local position = menu:format_position()
  if position then
    table.insert(rows, layout.render_row({ { "  " .. position, "muted" } }, width, palette))
  end
  return rows
end

---@param buffer panto.Buffer
---@param screen panto.Screen
---@param registry panto.Registry
---@return panto.Completion
function M.new(buffer, screen, registry)
  local fields = { buffer = buffer, screen = screen, registry = registry, last_scan_time = -math.huge }
  return setmetatable(fields, Completion)
end

return M
