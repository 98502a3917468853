--- Chooses how many output tokens a request reserves. Servers reject a request whose input plus that reservation
--- exceeds the context window, or whose reservation costs more than the account's credit.
local M = {}

-- A server's count of the input can be 12% higher than the estimate.
local INPUT_MARGIN <const> = 0.15
local MIN_TOKENS <const> = 256
-- Below this reservation, an overflow is resolved by compaction.
local MIN_TOKENS_AFTER_OVERFLOW <const> = 8192

--- Returns `max_tokens`, reduced to fit the context window and any limit that a rejection has revealed.
---@param request panto.Request
---@param max_tokens? integer Nil leaves the limit to the server.
---@return integer?
function M.fit_limit(request, max_tokens)
  local window = request.model.context_window
  local limit = max_tokens
  if limit and window then
    local input_tokens = request.input_tokens or 0
    local free_tokens = window - input_tokens
    local margin = math.ceil(input_tokens * INPUT_MARGIN)
    limit = math.min(limit, math.max(free_tokens - margin, free_tokens // 4, MIN_TOKENS))
  end
  local server_limit = request.max_output_tokens
  if limit and server_limit then
    return math.min(limit, server_limit)
  end
  return limit or server_limit
end

--- Returns a lower reservation with which the rejected request may succeed, or nil if there is none.
---@param model panto.Model
---@param failure panto.Failure
---@param reserved_tokens? integer The reservation of the rejected request.
---@return integer?
function M.reduce_limit(model, failure, reserved_tokens)
  if failure.affordable_tokens then
    -- Concurrent requests draw on the same credit.
    local limit = failure.affordable_tokens * 95 // 100
    if limit >= MIN_TOKENS and limit < (reserved_tokens or math.huge) then
      return limit
    end
  elseif failure.overflow and reserved_tokens then
    local quarter_window = (model.context_window or math.maxinteger) // 4
    local min_tokens = math.min(MIN_TOKENS_AFTER_OVERFLOW, quarter_window)
    local is_quoted = failure.message:find("%f[%d]" .. reserved_tokens .. "%f[%D]") ~= nil
    if reserved_tokens > min_tokens and (is_quoted or reserved_tokens > quarter_window) then
      return math.max(reserved_tokens // 2, min_tokens)
    end
  end
  return nil
end

return M
