--- Replaces the older messages with a summary. The session keeps them; only the model stops seeing them.
local async = require "std.system.async"
local message = require "std.services.message"
local model_requests = require "std.agent.model_requests"
local models = require "std.services.models"
local prompt_cache = require "std.agent.prompt_cache"
local prompts = require "std.services.config.prompts"
local retained_text = require "std.agent.retained_text"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_estimate = require "std.agent.token_estimate"
local tool_results = require "std.agent.tool_results"

local M = {}

local MAX_ATTEMPTS <const> = 3
local MAX_TOOL_BYTES <const> = 4000
local DEFAULT_CONTEXT_WINDOW <const> = 128000
local BYTES_PER_WORD <const> = 6
local MIN_SUMMARY_WORDS <const> = 200

---@alias panto.CompactionReason "limit"|"overflow"|"manual"

--- Returns the index of the first message to keep. It is never a tool result, so no call is separated from its result.
--- The latest prompt is kept until it has a reply. Earlier prompts are not, since one of them may be too large.
---@param messages panto.Message[]
---@param token_budget number
---@return integer
local function find_first_kept(messages, token_budget)
  local first_index = #messages + 1
  local token_count = 0
  local is_unanswered = true
  for index = #messages, 1, -1 do
    local current = messages[index]
    token_count = token_count + token_estimate.estimate_message(current)
    local is_prompt = current.role == "user" and not current.summary
    local is_pinned = is_unanswered and (is_prompt or message.is_partial(current))
    is_unanswered = is_unanswered and (current.notice or message.is_partial(current))
    if token_count > token_budget and not is_pinned then
      break
    elseif current.role ~= "tool" then
      first_index = index
    end
  end
  return first_index
end

---@param block panto.Block
---@param role string
---@return string?
local function transcribe_block(block, role)
  if block.type == "tool_call" then
    local arguments = tool_results.truncate_output(block.arguments, MAX_TOOL_BYTES)
    return ("[calls %s] %s"):format(message.to_wire_name(block.name), arguments)
  elseif block.type == "text" and role == "tool" then
    return tool_results.truncate_output(block.text, MAX_TOOL_BYTES)
  elseif block.type == "text" then
    return block.text
  elseif block.type == "image" then
    return "[image]"
  end
  return nil
end

---@param source panto.Message
---@return string?
local function transcribe_message(source)
  if message.is_partial(source) then
    return nil
  end
  local parts = tables.map(source.content, function(block)
    return transcribe_block(block, source.role)
  end)
  local tag = source.role ---@type string
  if source.role == "tool" then
    tag = source.is_error and "tool_error" or "tool_result"
  end
  return ("<%s>\n%s\n</%s>"):format(tag, table.concat(parts, "\n"), tag)
end

---@param earlier_summary? string
---@param transcript string
---@param instructions? string
---@param max_words? integer
---@return panto.Message
local function build_summary_prompt(earlier_summary, transcript, instructions, max_words)
  local parts = {
    "<conversation>\n" .. transcript .. "\n</conversation>",
    "Write the summary now. Carry forward the earlier summary, if there is one, and every instruction that the user gave.",
  }
  if earlier_summary then
    table.insert(parts, 1, "<earlier_summary>\n" .. earlier_summary .. "\n</earlier_summary>")
  end
  if instructions then
    table.insert(parts, "The user asks of this summary: " .. instructions)
  end
  if max_words then
    table.insert(parts, ("Use at most %d words: a longer summary exceeded the output limit."):format(max_words))
  end
  return { role = "user", content = message.to_blocks(table.concat(parts, "\n\n")) }
end

--- Returns why `reply` cannot replace the history, or nil if it is a complete summary.
---@param reply panto.Message
---@return string?
local function get_rejection_reason(reply)
  if reply.stop == "length" then
    return "the summary was truncated at the model's output limit"
  elseif reply.stop ~= "end" or text.is_blank(message.text(reply)) then
    return "the model wrote no summary"
  end
  return nil
end

---@param agent panto.Agent
---@return panto.Model? model
---@return string? err
local function select_summary_model(agent)
  local ref = agent.host.config.compaction.model
  if not ref then
    return agent.model
  end
  local model, err = models.select_model(agent.host.config, ref)
  if not model then
    return nil, "[compaction] model: " .. err
  end
  return model
end

--- Returns the consecutive `chunks` from `first_index` that fit in `byte_budget`. The first is truncated if necessary.
---@param chunks string[]
---@param first_index integer
---@param byte_budget integer
---@return string[] batch
---@return integer byte_count
local function select_batch(chunks, first_index, byte_budget)
  local batch = { tool_results.truncate_output(chunks[first_index], byte_budget) }
  local byte_count = #batch[1]
  for index = first_index + 1, #chunks do
    if byte_count + #chunks[index] > byte_budget then
      break
    end
    table.insert(batch, chunks[index])
    byte_count = byte_count + #chunks[index]
  end
  return batch, byte_count
end

--- Asks for the summary at the end of the cached conversation, which is much cheaper than sending a transcript.
--- Returns nil if it is not cached, or the reply is not a summary.
---@async
---@param agent panto.Agent
---@param summary_rules string
---@param instructions? string
---@return string? summary
local function summarize_in_place(agent, summary_rules, instructions)
  local parts = { summary_rules, "Write the summary of this conversation now. Do not call a tool." }
  if instructions then
    table.insert(parts, "The user asks of this summary: " .. instructions)
  end
  local prompt = { role = "user", content = message.to_blocks(table.concat(parts, "\n\n")) }
  local reply = prompt_cache.request_continuation(agent, prompt)
  if not reply or get_rejection_reason(reply) then
    return nil
  end
  return text.trim(message.text(reply))
end

--- Summarizes `messages` in batches that fit the context window. Each request extends the previous summary.
---@async
---@param agent panto.Agent
---@param messages panto.Message[]
---@param instructions? string
---@return string? summary
---@return string? err
local function summarize_messages(agent, messages, instructions)
  local system, prompt_error = prompts.load_compaction_prompt(agent.host.config, function(config, path)
    return agent.host.permissions:check_symlink(config, path)
  end)
  if not system then
    return nil, tostring(prompt_error)
  end
  local model, model_error = select_summary_model(agent)
  if not model then
    return nil, model_error
  end
  local summary = model == agent.model and summarize_in_place(agent, system, instructions) or nil
  if summary then
    return summary
  elseif messages[1].summary then
    summary = agent.session.by_id[agent.session.view.entry_ids[1]].summary
    messages = table.move(messages, 2, #messages, 1, {})
  end
  local chunks = tables.map(messages, transcribe_message)
  local byte_budget = (model.context_window or DEFAULT_CONTEXT_WINDOW) // 2 * token_estimate.BYTES_PER_TOKEN
  local next_index = 1
  local failure_count = 0
  local max_words
  while chunks[next_index] do
    local batch, byte_count = select_batch(chunks, next_index, byte_budget)
    local prompt = build_summary_prompt(summary, table.concat(batch, "\n"), instructions, max_words)
    local reply, failure = model_requests.send_auxiliary_request(agent, model, system, prompt)
    local rejection = failure and failure.message or get_rejection_reason(assert(reply))
    if reply and not rejection then
      summary = text.trim(message.text(reply))
      next_index = next_index + #batch
    else
      failure_count = failure_count + 1
      if failure and failure.overloaded and agent.host.config.api.retries > 0 then
        return nil, rejection -- the provider has already retried it for `overload_timeout`
      elseif failure_count == MAX_ATTEMPTS then
        return nil, ("%s (%d tries)"):format(rejection, MAX_ATTEMPTS)
      elseif reply and reply.stop == "length" then
        -- Half of what fitted. Reasoning may have used the entire limit, so there is a minimum.
        max_words = math.max(#message.text(reply) // BYTES_PER_WORD // 2, MIN_SUMMARY_WORDS)
      elseif failure and failure.overflow then
        byte_budget = byte_count // 3
      end
    end
  end
  return summary
end

--- Returns how many tokens of recent messages are kept verbatim.
---@param agent panto.Agent
---@param reason panto.CompactionReason
---@return number
local function compute_token_budget(agent, reason)
  local token_budget =
    math.min(agent.host.config.compaction.keep_verbatim, (agent.model.context_window or math.huge) / 4)
  if reason ~= "overflow" then
    return token_budget
  end
  -- The window is smaller than configured, so at least half of the history is summarized.
  local token_count = 0
  for _, current in ipairs(agent.session.view.messages) do
    token_count = token_count + token_estimate.estimate_message(current)
  end
  return math.min(token_budget, token_count // 2)
end

--- Returns true if the history was compacted, false if all of it is recent enough to keep, or nil and an error.
---@async
---@param agent panto.Agent
---@param reason panto.CompactionReason
---@param instructions? string
---@return boolean? compacted
---@return string? err
function M.compact_history(agent, reason, instructions)
  local view = agent.session.view
  local tokens_before = agent:context_tokens()
  local first_kept_index = find_first_kept(view.messages, compute_token_budget(agent, reason))
  local older_messages = table.move(view.messages, 1, first_kept_index - 1, 1, {})
  if #older_messages == 0 or (#older_messages == 1 and older_messages[1].summary) then
    return false
  end

  agent:set_wait_status "the summary of the conversation"
  local _ <close> = async.defer(function()
    agent:set_wait_status(nil)
  end)
  local summary, err
  local event = { type = "compact", reason = reason, instructions = instructions, messages = older_messages }
  agent:run_hooks(event, function(ok, response)
    if not ok then
      agent:warn(response)
    elseif type(response) == "table" and type(response.summary) == "string" then
      summary = response.summary
    end
    return summary ~= nil
  end)
  if not summary then
    summary, err = summarize_messages(agent, older_messages, instructions)
  end
  if not summary then
    return nil, ("compaction failed, and the history is unchanged: %s"):format(err or "there is nothing to summarize")
  end
  local first_kept_id = view.entry_ids[first_kept_index]
  local retained = retained_text.format_texts(agent, first_kept_id)
  agent.session:add_entry { type = "compaction", summary = summary, first_kept = first_kept_id, retained = retained }
  agent.encoding_cache = {}
  agent:emit {
    type = "compaction",
    reason = reason,
    summary = summary,
    before = tokens_before,
    after = agent:context_tokens(),
  }
  return true
end

return M
