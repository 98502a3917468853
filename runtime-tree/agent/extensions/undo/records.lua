--- The records that undo writes into a session. A record's position in the session's tree ties the snapshots that it
--- names to that point of the conversation.
---
--- Version 1 has one pair of snapshots for a turn, in `start` and `end`; it is read as a turn of one step.
local M = {}

local KEY <const> = "std.undo"
local VERSION <const> = 2

--- An interval between two snapshots in which the agent was changing files. Paths in it are encoded.
---@class panto.UndoStep
---@field id string Sorts by start time.
---@field scope "project"|"files" Whether the snapshots contain the whole project or selected paths.
---@field root? string The project root, which identifies the store. Nil in version 1.
---@field paths? string[] The paths that a file tool declared.
---@field before? string The name of the first snapshot.
---@field after? string The name of the second snapshot; nil if the step did not finish.
---@field error? string The reason that `before` is nil.
---@field enclosing_step? string The id of the turn's project step that was open when this one started.
---@field foreign_steps? panto.UndoStep[] Steps of other turns that ended during this one.
---@field damaged_repositories? string[] The `.git` directories that the step deleted, damaged or replaced.
---@field is_review? boolean The reverts of /changes. Unlike other restores, it is part of its branch's history.
---@field span? string[] In a version 1 restore: two snapshots; only the paths that differ between them changed.

---@class panto.UndoRecord
---@field version integer
---@field kind "start"|"step"|"step_end"|"end"|"restore"|"restored"
---@field step? panto.UndoStep Of `step` and `restore`; of `step_end` and `restored`, the fields known at the end.
---@field root? string Of `start`.
---@field cwd? string Of `start`.
---@field head? { branch: string?, commit: string? } Of `start`: the repository's HEAD.
---@field from? integer Of `restore`: the entry that /redo returns to.
---@field [string] any The fields of version 1.

--- The steps between two points of a session.
---@class panto.UndoHistory
---@field steps panto.UndoStep[] Oldest first.
---@field start? panto.UndoRecord The first `start` record.

--- Returns `path` as valid UTF-8, which JSON requires.
---@param path string
---@return string
function M.encode_path(path)
  local escaped_bytes = utf8.len(path) and "%%" or "[%%\128-\255]"
  return (path:gsub(escaped_bytes, function(character)
    return ("%%%02X"):format(character:byte())
  end))
end

---@param encoded_path string
---@return string
function M.decode_path(encoded_path)
  return (encoded_path:gsub("%%(%x%x)", function(digits)
    return string.char(tonumber(digits, 16))
  end))
end

---@param session panto.Session
---@param record table A `panto.UndoRecord` without `version`.
function M.append_record(session, record)
  record.version = VERSION
  session:set(KEY, record)
end

---@param entry? panto.SessionEntry
---@return panto.UndoRecord?
local function get_record(entry)
  local record = entry and entry.key == KEY and entry.value
  if type(record) == "table" and (record.version == 1 or record.version == VERSION) then
    return record
  end
end

---@param record? panto.UndoRecord
---@return boolean
local function is_review_record(record)
  return record ~= nil and record.step ~= nil and record.step.is_review == true
end

--- Returns whether the latest record is of a restore that started to change files and did not finish.
---@param session panto.Session
---@return boolean
function M.has_interrupted_restore(session)
  local record = session:get(KEY)
  return type(record) == "table" and record.kind == "restore" and (record.step or record.saved) ~= nil
end

--- Returns the fields that each finished step recorded at its end, by step id. The whole tree is searched, because a
--- branch can start between a step's two records.
---@param session panto.Session
---@return table<string, table>
local function index_step_ends(session)
  local step_ends = {}
  for _, entry in ipairs(session.entries) do
    local record = get_record(entry) or {}
    if record.step and (record.kind == "step_end" or record.kind == "restored") then
      step_ends[record.step.id] = record.step
    elseif record.version == 1 and record.kind == "end" then
      local ancestor = session.by_id[entry.parent]
      while ancestor and not get_record(ancestor) do
        ancestor = session.by_id[ancestor.parent]
      end
      local start = get_record(ancestor)
      if start and start.name then
        step_ends[start.name] = { after = record.name }
      end
    end
  end
  return step_ends
end

---@param step panto.UndoStep
---@param step_ends table<string, table>
---@return panto.UndoStep
local function join_step(step, step_ends)
  local joined_step = {}
  for _, fields in ipairs { step, step_ends[step.id] } do
    for key, value in pairs(fields) do
      joined_step[key] = value
    end
  end
  return joined_step
end

--- Returns the steps that start in `entries`, from `first_index` on.
---@param session panto.Session
---@param entries panto.SessionEntry[]
---@param first_index integer
---@return panto.UndoHistory
function M.read_history(session, entries, first_index)
  local step_ends = index_step_ends(session)
  local history = { steps = {} }
  for index = first_index, #entries do
    local record = get_record(entries[index]) or {}
    if record.kind == "step" or is_review_record(record) then
      table.insert(history.steps, join_step(record.step, step_ends))
    elseif record.kind == "start" and record.version == 1 then
      local step = { id = record.name or "", scope = "project", before = record.name, error = record.problem }
      table.insert(history.steps, join_step(step, step_ends))
    elseif record.kind == "start" then
      history.start = history.start or record
    end
  end
  return history
end

--- Returns the last turn's prompt and steps. A prompt that steered a turn after its first step is part of that turn.
---@param session panto.Session
---@return panto.SessionEntry? prompt
---@return panto.UndoHistory history
function M.find_last_turn(session)
  local entries = session:path()
  local is_inside_turn = false
  for index = #entries, 1, -1 do
    local entry = entries[index]
    local kind = (get_record(entry) or {}).kind
    if kind == "start" then
      is_inside_turn = false
    elseif kind == "end" or kind == "step" then
      is_inside_turn = true
    elseif entry.message and entry.message.role == "user" and not (entry.message.notice or is_inside_turn) then
      return entry, M.read_history(session, entries, index)
    end
  end
  return nil, { steps = {} }
end

--- Returns the steps of the review that sent `prompt` and of everything after it, and the entry before that review.
--- Returns nil if no review's reverts directly precede `prompt`.
---@param session panto.Session
---@param prompt panto.SessionEntry An entry of the current branch.
---@return panto.UndoHistory? history
---@return integer? parent_id
function M.find_review(session, prompt)
  local entry = session.by_id[prompt.parent]
  while entry and not (entry.message and not entry.message.notice) do
    if is_review_record(get_record(entry)) then
      return M.read_history(session, session:path(), #session:path(entry.id)), entry.parent
    end
    entry = session.by_id[entry.parent]
  end
end

--- Returns the steps to revert and the steps to apply when the conversation moves from entry `from` to entry `to`.
---@param session panto.Session
---@param from? integer
---@param to? integer
---@return panto.UndoHistory reverted
---@return panto.UndoHistory applied
function M.compare_branches(session, from, to)
  local source_entries = from and session:path(from) or {}
  local target_entries = to and session:path(to) or {}
  local index = 1
  while source_entries[index] and target_entries[index] and source_entries[index].id == target_entries[index].id do
    index = index + 1
  end
  return M.read_history(session, source_entries, index), M.read_history(session, target_entries, index)
end

--- Returns the root that the current branch last recorded for the working directory `cwd`.
---@param session panto.Session
---@param cwd string
---@return string?
function M.find_root(session, cwd)
  local entries = session:path()
  for index = #entries, 1, -1 do
    local record = get_record(entries[index])
    if record and record.cwd == M.encode_path(cwd) then
      return M.decode_path(record.root)
    end
  end
end

--- Finds the last restore that no message follows.
---@param session panto.Session
---@return integer? from The entry that the conversation left.
---@return panto.UndoStep? step Nil if the restore changed no file.
function M.find_last_restore(session)
  local entries = session:path()
  for index = #entries, 1, -1 do
    local record = get_record(entries[index])
    if entries[index].message then
      return nil
    elseif record and record.kind == "restore" and session.by_id[record.from] then
      if record.saved then
        local step = { id = record.saved, scope = "project", before = record.saved, after = record.target }
        step.span = record.span
        return record.from, step
      end
      return record.from, record.step and join_step(record.step, index_step_ends(session))
    end
  end
end

return M
