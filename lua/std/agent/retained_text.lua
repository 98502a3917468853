--- Instructions, such as a loaded skill, that a compaction repeats verbatim after its summary.
local tables = require "std.util.tables"
local token_estimate = require "std.agent.token_estimate"

local M = {}

local INDEX_KEY <const> = "retained_text"
local DEFAULT_CONTEXT_WINDOW <const> = 128000
local CONTEXT_SHARE <const> = 0.2

--- Implements `panto.content.retain_text`.
---@param ctx panto.Context
---@param name string Tells the model how to load the text again, as a path does.
---@param text string
function M.retain_text(ctx, name, text)
  local session = ctx.session
  local names = tables.copy_list(session:get(INDEX_KEY) or {})
  tables.remove_value(names, name)
  table.insert(names, name)
  session:set(INDEX_KEY, names)
  session:set(INDEX_KEY .. ":" .. name, { text = text, entry_id = session.leaf })
end

--- Returns the text that follows the summary, or nil if the summarized messages contain no retained text.
---@param agent panto.Agent
---@param first_kept_id? integer The first session entry that is not summarized.
---@return string?
function M.format_texts(agent, first_kept_id)
  local session = agent.session
  local names = session:get(INDEX_KEY) or {}
  local context_window = agent.model.context_window or DEFAULT_CONTEXT_WINDOW
  local byte_budget = context_window * CONTEXT_SHARE * token_estimate.BYTES_PER_TOKEN
  local sections = {}
  for index = #names, 1, -1 do
    local item = session:get(INDEX_KEY .. ":" .. names[index])
    if item and item.entry_id < (first_kept_id or math.huge) then
      if #item.text <= byte_budget then
        byte_budget = byte_budget - #item.text
        table.insert(sections, 1, item.text)
      else
        table.insert(sections, 1, ("[Omitted for its size; load it again if you need it: %s]"):format(names[index]))
      end
    end
  end
  if not sections[1] then
    return nil
  end
  return "These instructions were loaded earlier, and still apply:\n\n" .. table.concat(sections, "\n\n")
end

return M
