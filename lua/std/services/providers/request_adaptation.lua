--- Modifies a request after the server has rejected a part of it.
local output_limit = require "std.services.providers.output_limit"
local request_builder = require "std.services.providers.request_builder"
local tables = require "std.util.tables"

local M = {}

--- Modifies the request so that it avoids the cause of `failure`. Returns false if no modification applies.
---@param attempts panto.RequestAttempts
---@param failure panto.Failure
---@return boolean
function M.adapt_request(attempts, failure)
  local request = attempts.request
  local target = assert(request.cache.target)
  local reduced_limit = output_limit.reduce_limit(request.model, failure, target.reserved_tokens)
  if reduced_limit then
    if failure.affordable_tokens then
      local warning = ("the account's credit limits this reply to %d tokens"):format(reduced_limit)
      attempts.emit { type = "warning", message = warning }
    end
    attempts.request = tables.merge(request, { max_output_tokens = reduced_limit })
    return true
  elseif failure.has_invalid_signature and not request.without_reasoning then
    attempts.request = tables.merge(request, { without_reasoning = true })
    return true
  elseif failure.required_quirk and request_builder.enable_quirk(target, failure.required_quirk) then
    return true
  elseif failure.mentions_image and target.history:has_images() then
    local image_data = target.history:find_images(failure.paths or {})
    target.history:omit_images(image_data)
    local subject = image_data and "the rejected images" or "the images so far"
    attempts.emit { type = "warning", message = ("asking again without %s, after %s"):format(subject, failure.cause) }
    return true
  end
  return false
end

return M
