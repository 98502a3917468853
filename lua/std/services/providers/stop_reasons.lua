--- Maps the stop reasons of every wire style to `panto.Stop`. Gateways forward those of the upstream server.
local M = {}

---@type table<string, panto.Stop?>
local STOP_BY_REASON <const> = {
  stop = "end",
  ["end"] = "end",
  end_turn = "end",
  stop_sequence = "end",
  eos = "end",
  eos_token = "end",
  complete = "end",
  completed = "end",
  tool_use = "tool_use",
  tool_call = "tool_use",
  tool_calls = "tool_use",
  function_call = "tool_use",
  pause_turn = "pause",
  length = "length",
  model_length = "length",
  max_tokens = "length",
  max_output_tokens = "length",
  model_context_window_exceeded = "length",
  refusal = "refusal",
  content_filter = "refusal",
  content_filtered = "refusal",
  guardrail_intervened = "refusal",
  safety = "refusal",
  image_safety = "refusal",
  sensitive = "refusal",
  recitation = "refusal",
  blocklist = "refusal",
  prohibited_content = "refusal",
  spii = "refusal",
}

local FAILURE_PATTERNS <const> =
  { "malformed", "error", "unexpected_tool_call", "too_many_tool_calls", "^other$", "^abort", "^incomplete$" }

--- Sets `builder.stop`. An unknown `reason` fails the reply, since nothing shows that it is complete.
---@param builder panto.ResponseBuilder
---@param reason any
function M.apply_reason(builder, reason)
  builder.stop = STOP_BY_REASON[tostring(reason):lower()]
  if not builder.stop then
    builder:set_error { message = ("the reply is incomplete: its stop reason is %q"):format(tostring(reason)) }
  end
end

--- Returns whether a router's `native_finish_reason` reports an incomplete reply. The values are those of any
--- upstream server, so an unknown one does not count.
---@param native_reason any
---@return boolean
function M.is_incomplete(native_reason)
  local reason = tostring(native_reason):lower()
  for _, pattern in ipairs(FAILURE_PATTERNS) do
    if reason:find(pattern) then
      return true
    end
  end
  return STOP_BY_REASON[reason] == "length" or STOP_BY_REASON[reason] == "refusal"
end

return M
