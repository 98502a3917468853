--- The rows below the editor: the model, its context usage, token usage, cost, the git branch, and extensions' status items.
local async = require "std.system.async"
local format = require "std.util.format"
local layout = require "std.frontends.tui.render.layout"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"
local text = require "std.util.text"
local uv = require "luv"

local directories = lazy_require "std.system.directories"
local fs = lazy_require "std.system.fs"
local paths = lazy_require "std.system.path"
local pricing = lazy_require "std.services.models.pricing"
local renderers = lazy_require "std.frontends.tui.renderers"

local M = {}

local HINT_DURATION_MS <const> = 2000
local BRANCH_CACHE_MS <const> = 1000
local MAX_BRANCH_BYTES <const> = 40
local MAX_GIT_FILE_BYTES <const> = 4096
local MAX_ROWS <const> = 2
local MAX_STATUS_BYTES <const> = 200
local INDENT <const> = { "  " }
local SEPARATOR <const> = { " · ", "muted" }
local SEPARATOR_WIDTH <const> = 3

---@class panto.Footer: panto.Component
---@field hint? string Temporarily replaces the footer's items.
---@field private tui panto.Tui
---@field private view panto.ConversationView
---@field private cancel_hint_timer? fun()
---@field private context_cache? { session: panto.Session, leaf: integer?, token_count: integer }
---@field private branch_cache? { name: string?, leaf: integer?, expiry_time: integer }
local Footer = {}
Footer.__index = Footer

function Footer:clear_hint()
  if self.hint then
    self.cancel_hint_timer()
    self.hint = nil
    self.tui.screen:request_frame()
  end
end

--- Displays `hint` instead of the footer's items for HINT_DURATION_MS.
---@param hint string
function Footer:show_hint(hint)
  self:clear_hint()
  self.hint = hint
  self.cancel_hint_timer = async.after(HINT_DURATION_MS, function()
    self:clear_hint()
  end)
  self.tui.screen:request_frame()
end

--- The count is cached until the session changes, because computing it can require a pass over the session.
---@private
---@param agent panto.Agent
---@return integer
function Footer:count_context_tokens(agent)
  local session = agent.session
  local cache = self.context_cache
  if not (cache and cache.session == session and cache.leaf == session.leaf) then
    local token_count = session.view.messages[1] and agent:context_tokens() or 0
    cache = { session = session, leaf = session.leaf, token_count = token_count }
    self.context_cache = cache
  end
  return cache.token_count
end

--- Returns the branch that is checked out in the repository of `cwd`, or the abbreviated commit if HEAD is detached.
---@param cwd string
---@return string?
local function read_branch(cwd)
  local root = directories.find_project_root(cwd)
  local git_directory = root .. "/.git"
  if fs.kind(git_directory) == "file" then
    local target = (fs.read(git_directory, MAX_GIT_FILE_BYTES) or ""):match "^gitdir: (%C+)"
    git_directory = paths.absolute(target or ".git", root)
  end
  local head_path = git_directory .. "/HEAD"
  local head = fs.kind(head_path) == "file" and fs.read(head_path, MAX_GIT_FILE_BYTES) or ""
  -- A repository that stores its references in a reftable has the placeholder `.invalid` here.
  return head:match "^ref: refs/heads/([^.%s]%S*)" or head:match "^(%x%x%x%x%x%x%x)%x+%s*$"
end

--- The branch is read again when the session has changed, or after BRANCH_CACHE_MS.
---@private
---@param agent panto.Agent
---@return string?
function Footer:get_branch(agent)
  local cache = self.branch_cache
  if not (cache and cache.leaf == agent.session.leaf and uv.now() < cache.expiry_time) then
    cache = { name = read_branch(agent.cwd), leaf = agent.session.leaf, expiry_time = uv.now() + BRANCH_CACHE_MS }
    self.branch_cache = cache
  end
  return cache.name
end

---@param token_count integer
---@param context_window? integer
---@return panto.Span
local function format_context_usage(token_count, context_window)
  if not context_window then
    return { format.format_tokens(token_count) .. " context", "muted" }
  end
  local ratio = token_count / context_window
  local role = "muted"
  if ratio >= 0.9 then
    role = "error"
  elseif ratio >= 0.7 then
    role = "warning"
  end
  return { ("%.0f%% of %s"):format(ratio * 100, format.format_tokens(context_window)), role }
end

---@private
---@param agent panto.Agent
---@return panto.Span[]
function Footer:list_agent_items(agent)
  local items = { { agent.model.ref, "accent" } }
  if agent.model.reasoning_level then
    table.insert(items, { "reasoning " .. agent.model.reasoning_level, "muted" })
  end
  table.insert(items, format_context_usage(self:count_context_tokens(agent), agent.model.context_window))
  local usage = agent.session.usage
  local input_tokens = usage.input + usage.cache_read + usage.cache_write
  if input_tokens > 0 then
    local counts = ("↑%s ↓%s"):format(format.format_tokens(input_tokens), format.format_tokens(usage.output))
    table.insert(items, { counts, "muted" })
  end
  local hit_percentage = pricing.compute_hit_percentage(usage)
  if hit_percentage then
    table.insert(items, { ("%d%% cached"):format(hit_percentage), "muted" })
  end
  if agent.session.cost then
    table.insert(items, { format.format_cost(agent.session.cost), "muted" })
  end
  local branch = self:get_branch(agent)
  if branch then
    table.insert(items, { "on " .. text.summary(branch, MAX_BRANCH_BYTES), "muted" })
  end
  local statuses = self.tui.extensions.ui_hub.statuses
  for _, key in ipairs(tables.list_keys(statuses)) do
    table.insert(items, { text.summary(statuses[key], MAX_STATUS_BYTES), "muted" })
  end
  return items
end

---@param command panto.Command
---@return panto.Span[]
local function list_command_items(command)
  local items = { { text.trim(("/%s %s"):format(command.name, command.arguments or "")), "accent" } }
  if command.description then
    table.insert(items, { tostring(command.description), "muted" })
  end
  return items
end

--- Returns the hint, or else a description of the command in the draft, or else nil.
---@private
---@return panto.Span[]?
function Footer:list_temporary_items()
  local draft = self.view.editor.buffer.text
  local command = self.tui.extensions.registry:get_item("command", draft:match "^/(%S+) " or "")
  if self.hint then
    return { { self.hint, "warning" } }
  elseif command then
    return list_command_items(command)
  elseif draft:find "^!!" then
    return { { "shell", "warning" }, { "the model will not see it", "muted" } }
  elseif draft:find "^!" then
    return { { "shell", "warning" }, { "the model will see it, unless you start with !!", "muted" } }
  end
end

---@param items panto.Span[]
---@param width integer
---@param palette panto.Palette
---@return panto.Row[]
local function render_items(items, width, palette)
  local lines = {}
  local line_width = 0
  for _, item in ipairs(items) do
    local item_width = layout.measure_width { item }
    local overflows = line_width + SEPARATOR_WIDTH + item_width > width
    if not lines[1] or (overflows and #lines < MAX_ROWS) then
      table.insert(lines, { INDENT, item })
      line_width = #INDENT[1] + item_width
    else
      tables.extend(lines[#lines], { SEPARATOR, item })
      line_width = line_width + SEPARATOR_WIDTH + item_width
    end
  end
  return tables.map(lines, function(line)
    return layout.render_row(line, width, palette)
  end)
end

function Footer:render(width, _, palette)
  local agent = self.view:get_agent()
  local temporary_items = self:list_temporary_items()
  if temporary_items or not agent then
    return render_items(temporary_items or { { "" } }, width, palette)
  end
  local items = self:list_agent_items(agent)
  local extensions = self.tui.extensions
  local renderer = extensions.registry:get_item("renderer", "footer")
  local rows
  if renderer then
    local state = {
      agent = agent,
      width = width,
      branch = self:get_branch(agent),
      context_tokens = self:count_context_tokens(agent),
    }
    rows = renderers.render_spans(renderer, extensions.ui, state, items, palette, render_items)
  end
  return rows or render_items(items, width, palette)
end

---@param tui panto.Tui
---@param view panto.ConversationView
---@return panto.Footer
function M.new(tui, view)
  return setmetatable({ tui = tui, view = view }, Footer)
end

return M
