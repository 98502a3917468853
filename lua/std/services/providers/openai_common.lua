--- Request logic that the two OpenAI wire styles share.
local output_limit = require "std.services.providers.output_limit"
local tables = require "std.util.tables"

local M = {}

local MAX_CACHE_KEY_LENGTH <const> = 64

--- Returns the reasoning effort to send, or nil to leave it to the server.
---@param model panto.Model
---@return string?
function M.get_effort(model)
  if model.reasoning == "off" then
    return "none"
  elseif model.reasoning == "default" then
    return nil
  end
  return model.reasoning
end

--- Returns the output reservation. Catalogs list the context window as the `max_tokens` of a model that has no
--- limit, and servers reject a reservation of the entire window.
---@param request panto.Request
---@return integer?
function M.get_output_limit(request)
  local max_tokens = request.model.max_tokens
  if max_tokens and max_tokens >= (request.model.context_window or math.huge) then
    max_tokens = nil
  end
  return output_limit.fit_limit(request, max_tokens)
end

---@param request panto.Request
---@return string?
function M.get_cache_key(request)
  if not request.model.provider.prompt_cache then
    return nil
  end
  return request.session_id:sub(1, MAX_CACHE_KEY_LENGTH)
end

---@param image panto.Block
---@return string
function M.format_data_url(image)
  return "data:" .. image.media_type .. ";base64," .. image.data
end

--- Returns the concatenated text of the blocks of `block_type`, or nil if there are none.
---@param blocks panto.Block[]
---@param block_type string
---@param separator string
---@return string?
function M.join_text(blocks, block_type, separator)
  local texts = tables.map(blocks, function(block)
    return block.type == block_type and block.text or nil
  end)
  return texts[2] and table.concat(texts, separator) or texts[1]
end

---@param blocks panto.Block[]
---@return panto.Block[]
function M.filter_images(blocks)
  return tables.filter(blocks, function(block)
    return block.type == "image"
  end)
end

return M
