--- Decides whether a reply without tool calls completes the turn.
local message = require "std.services.message"
local secrets = require "std.system.secrets"
local text = require "std.util.text"

local M = {}

local MAX_EMPTY_REPLIES <const> = 3
local MAX_PAUSED_REPLIES <const> = 20
local EMPTY_REPLY_PROMPT <const> = "[Your last reply was empty. Continue the task, or give your final answer.]"

local ERROR_METATABLE <const> = {
  __tostring = function(err)
    return err.message
  end,
}

--- Counts consecutive replies that neither call a tool nor complete the turn.
---@class panto.CompletionState
---@field empty_count integer
---@field pause_count integer

--- Raises an error that fails the turn with `code`.
---@param code string
---@param error_message string
---@param partial_text? string
function M.raise_error(code, error_message, partial_text)
  error(setmetatable({ code = code, message = error_message, partial_text = partial_text }, ERROR_METATABLE), 0)
end

---@param reply panto.Message
---@return string
local function describe_refusal(reply)
  local explanation = reply.error or message.text(reply)
  local description = "the model or a content filter refused to complete the reply"
  if text.is_blank(explanation) then
    return description
  end
  return ("%s: %s"):format(description, text.summary(secrets.redact(explanation), 600))
end

---@return panto.CompletionState
function M.new_state()
  return { empty_count = 0, pause_count = 0 }
end

--- Returns true if `reply`, the last message of `session`, is a complete answer, and false if the model must be
--- asked again. Raises a table with `code` and `message` if the turn cannot complete.
---@param state panto.CompletionState
---@param session panto.Session
---@param reply panto.Message
---@return boolean
function M.check_reply(state, session, reply)
  if reply.stop == "refusal" then
    M.raise_error("refusal", describe_refusal(reply))
  elseif reply.stop == "length" then
    M.raise_error(
      "length",
      "the reply was cut off at the model's length limit; "
        .. "ask it to continue, or raise the model's max_tokens in models.toml",
      message.text(reply)
    )
  elseif reply.stop == "pause" then
    state.pause_count = state.pause_count + 1
    if state.pause_count == MAX_PAUSED_REPLIES then
      M.raise_error("incomplete", ("the model paused %d times in a row without finishing"):format(state.pause_count))
    end
    return false
  elseif not text.is_blank(message.text(reply)) then
    return true
  end

  state.empty_count = state.empty_count + 1
  if state.empty_count == MAX_EMPTY_REPLIES then
    M.raise_error("incomplete", ("the model ended its turn without an answer %d times"):format(state.empty_count))
  end
  -- A model that considers a tool result final answers the same request with another empty reply.
  local messages = session.view.messages
  if messages[#messages - 1].role == "tool" then
    session:add_message { role = "user", content = message.to_blocks(EMPTY_REPLY_PROMPT) }
  end
  return false
end

return M
