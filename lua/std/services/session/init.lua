--- A conversation as a tree of entries. The path from the root to the leaf is what the model sees;
--- rewinding moves the leaf and deletes nothing.
local lazy_require = require "std.util.lazy_require"
local message = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"

local argument_checks = lazy_require "std.util.argument_checks"
local deferred_message = lazy_require "std.services.session.deferred_message"
local json = lazy_require "std.json"
local secrets = lazy_require "std.system.secrets"

local M = {}

local TITLE_BYTES <const> = 120

---@class panto.SessionHeader
---@field type "session"
---@field version integer
---@field id string
---@field cwd string
---@field created integer Unix seconds.
---@field started_ms? integer When the first prompt was sent, in Unix milliseconds.
---@field title? string The start of the first prompt, unless `set_title` has replaced it.
---@field forked_from? string

---@class panto.SessionEntry
---@field type "message"|"system"|"compaction"|"state"|"settings"|"spend"|"move"|"label"|"custom"
---@field id integer
---@field parent? integer
---@field time integer Unix seconds.
---@field message? panto.Message Of `message`.
---@field blocks? string[] Of `system`: the complete system prompt from this entry on. Absent if only the tools changed.
---@field tools? string Of `system`: a digest of the tool list.
---@field summary? string Of `compaction`.
---@field retained? string Of `compaction`: the instructions that follow the summary verbatim.
---@field first_kept? integer Of `compaction`: the first message entry that is not summarized.
---@field target? integer Of `label`: the entry that it names.
---@field label? string Of `label`. Absent if the label was removed.
---@field kind? string Of `custom`.
---@field data? any Of `custom`.
---@field key? string Of `state`.
---@field value? any Of `state`.
---@field model? string Of `settings`: the model's reference.
---@field model_id? string Of `settings`: the wire model.
---@field reasoning? string Of `settings`.
---@field read_only? boolean Of `settings`.
---@field usage? panto.Usage Of `spend`: a request that is not a message here, such as a child agent's.
---@field cost? number Of `spend`.

--- The state that results from applying the entries on the path to the leaf.
---@class panto.SessionView
---@field messages panto.Message[]
---@field entry_ids integer[] For each message.
---@field system? string[]
---@field tools? string
---@field stale_before integer The first message since the prompt, the tools or the history last changed.
---@field measured_from integer The first message whose usage still reflects the size of the context.
---@field state table<string, any>

---@class panto.Session
---@field id string
---@field header panto.SessionHeader
---@field entries panto.SessionEntry[] In the order of writing.
---@field by_id table<integer, panto.SessionEntry>
---@field leaf? integer
---@field view panto.SessionView
---@field usage panto.Usage The total over all branches.
---@field cost? number The total over all branches, where prices were known.
---@field settings? panto.SessionEntry The latest `settings` entry, on any branch.
---@field labels table<integer, string> By entry id.
---@field on_custom_entry? fun(entry: panto.SessionEntry) Set by the agent.
---@field warnings string[] About damaged lines that were skipped or repaired on load.
---@field log? panto.SessionLog Nil for a session that is not saved.
---@field approvals? panto.Approvals What the user has approved in this session.
---@field package last_id integer
local Session = {}
Session.__index = Session

---@param entry panto.SessionEntry
---@return panto.Message
local function create_summary_message(entry)
  local summary_text = "The conversation before this point was replaced by this summary:\n\n" .. entry.summary
  if type(entry.retained) == "string" then
    summary_text = summary_text .. "\n\n" .. entry.retained
  end
  return { role = "user", content = message.to_blocks(summary_text), summary = true }
end

---@param view panto.SessionView
---@param entry panto.SessionEntry
local function apply_entry(view, entry)
  if entry.type == "message" then
    table.insert(view.messages, entry.message)
    table.insert(view.entry_ids, entry.id)
  elseif entry.type == "system" then
    view.system = entry.blocks or view.system
    view.tools = entry.tools
    view.stale_before = #view.messages + 1
  elseif entry.type == "state" then
    view.state[entry.key] = entry.value
  elseif entry.type == "compaction" then
    local count = #view.messages
    local first_kept_id = entry.first_kept or entry.id
    local first_kept_index = 1
    -- Compares by order rather than by equality, in case the line of the first retained entry was damaged.
    while first_kept_index <= count do
      if not view.messages[first_kept_index].summary and view.entry_ids[first_kept_index] >= first_kept_id then
        break
      end
      first_kept_index = first_kept_index + 1
    end
    view.messages = table.move(view.messages, first_kept_index, count, 2, { create_summary_message(entry) })
    view.entry_ids = table.move(view.entry_ids, first_kept_index, count, 2, { entry.id })
    view.stale_before = #view.messages + 1
    view.measured_from = #view.messages + 1
  end
end

--- Returns the entries from the root to the entry `id`, or to the leaf.
---@param id? integer
---@return panto.SessionEntry[] entries
function Session:path(id)
  local reversed = {}
  local entry = self.by_id[id or self.leaf]
  while entry do
    reversed[#reversed + 1] = entry
    entry = self.by_id[entry.parent]
  end
  local path = {}
  for index = 1, #reversed do
    path[index] = reversed[#reversed + 1 - index]
  end
  return path
end

---@package
function Session:rebuild_view()
  self.view = { messages = {}, entry_ids = {}, state = {}, stale_before = 1, measured_from = 1 }
  for _, entry in ipairs(self:path()) do
    apply_entry(self.view, entry)
  end
  local messages = self.view.messages
  for index, view_message in ipairs(messages) do
    if getmetatable(view_message) then
      messages[index] = deferred_message.load_message(view_message)
    end
  end
end

---@package
---@param entry panto.SessionEntry
function Session:index_entry(entry)
  self.entries[#self.entries + 1] = entry
  self.by_id[entry.id] = entry
  self.leaf = entry.id
  self.last_id = math.max(self.last_id, entry.id)
  if entry.type == "settings" then
    self.settings = entry
  elseif entry.type == "label" then
    self.labels[entry.target] = entry.label
  end
  local usage_source = entry.message or entry
  if usage_source.usage then
    self.usage = message.add_usage(self.usage, usage_source.usage)
    if usage_source.cost then
      self.cost = (self.cost or 0) + usage_source.cost
    end
  end
end

--- Adds an entry below the leaf, and writes it before returning.
---@param entry table A `panto.SessionEntry` without `id`, `parent` and `time`.
---@return panto.SessionEntry
function Session:add_entry(entry)
  entry.id = self.last_id + 1
  entry.parent = self.leaf
  entry.time = os.time()
  if entry.message and not self.header.title then
    self.header.title = text.summary(message.words(entry.message), TITLE_BYTES)
  end
  if self.log then
    self.log:write_entry(entry)
  end
  self:index_entry(entry)
  apply_entry(self.view, entry)
  return entry
end

---@param new_message panto.Message
---@return panto.SessionEntry
function Session:add_message(new_message)
  return self:add_entry { type = "message", message = new_message }
end

--- Continues the conversation after the entry `id`, or from the root if `id` is nil.
---@param id? integer
function Session:move_leaf(id)
  assert(id == nil or self.by_id[id], "no such entry")
  self.leaf = id
  self:add_entry { type = "move" }
  self:rebuild_view()
end

--- Returns the value of `key` on the current branch. Rewinding restores the value that it had at that entry.
---@param key string
---@return any value
function Session:get(key)
  return tables.deep_copy(self.view.state[key])
end

--- Stores `value` under `key` in the session, where it survives a resume. Raises if JSON cannot represent `value`.
---@param key string
---@param value any Nil removes the key.
function Session:set(key, value)
  assert(type(key) == "string", "key must be a string")
  -- The round trip through JSON ensures that the value is the same before and after a resume.
  self:add_entry { type = "state", key = key, value = json.decode(json.encode(value), true) }
end

--- Adds an entry of your own `kind`, which the model never sees and `ui.entry_view` can display. Raises if JSON cannot
--- represent `data`.
---@param kind string
---@param data any
---@return integer entry_id
function Session:append_entry(kind, data)
  argument_checks.check_type("session:append_entry", "kind", kind, "string")
  local entry =
    self:add_entry { type = "custom", kind = kind, data = json.decode(secrets.redact(json.encode(data)), true) }
  if self.on_custom_entry then
    self.on_custom_entry(entry)
  end
  return entry.id
end

--- Sets the label that /tree shows for an entry. Raises if there is no entry `entry_id`.
---@param entry_id integer
---@param label? string Nil removes the label.
function Session:set_label(entry_id, label)
  argument_checks.check_type("session:set_label", "entry_id", entry_id, "integer")
  argument_checks.check_type("session:set_label", "label", label, "string?")
  if not self.by_id[entry_id] then
    error(("session:set_label: `entry_id` %d is not an entry of the session"):format(entry_id), 2)
  end
  self:add_entry { type = "label", target = entry_id, label = label and text.summary(secrets.redact(label), TITLE_BYTES) }
end

--- Sets the title that lists of sessions show, as one line of at most 120 bytes. Raises if `title` is not a string.
---@param title string
---@return true? ok
---@return string? err Why the title could not be saved.
function Session:set_title(title)
  assert(type(title) == "string", "title must be a string")
  title = text.summary(secrets.redact(title), TITLE_BYTES)
  if self.log then
    return self.log:write_title(title)
  end
  self.header.title = title
  return true
end

--- Records the settings of `agent` that a resume restores, if they differ from the latest record.
---@param agent panto.Agent
function Session:record_settings(agent)
  local flags = agent.permission_flags or {}
  local settings = {
    type = "settings",
    model = agent.model.ref,
    model_id = agent.model.id,
    reasoning = agent.model.reasoning_level or "default",
    read_only = (agent.read_only or flags.read_only) == true,
  }
  for field, value in pairs(settings) do
    if self.log and not (self.settings and self.settings[field] == value) then
      self:add_entry(settings)
      return
    end
  end
end

--- Waits until the written entries are on the disk.
---@async
function Session:sync_log()
  if self.log then
    self.log:sync()
  end
end

--- Releases the lock, so that another process can open the session.
function Session:close()
  if self.log then
    self.log:close()
  end
end
Session.__close = Session.close

---@param header panto.SessionHeader
---@param entries panto.SessionEntry[] Each parent must come before its children.
---@param last_id? integer New entries get ids greater than this.
---@return panto.Session
function M.restore_session(header, entries, last_id)
  local session =
    setmetatable({ id = header.id, header = header, entries = {}, by_id = {}, labels = {}, warnings = {} }, Session)
  session.usage = message.add_usage()
  session.last_id = last_id or 0
  for _, entry in ipairs(entries) do
    session:index_entry(entry)
  end
  session:rebuild_view()
  return session
end

--- Creates an in-memory session. `std.services.session.store` creates persistent ones.
---@param cwd string
---@param entries? panto.SessionEntry[]
---@return panto.Session
function M.new(cwd, entries)
  return M.restore_session(
    { type = "session", version = 1, id = text.generate_random_hex(12), cwd = cwd, created = os.time() },
    entries or {}
  )
end

return M
