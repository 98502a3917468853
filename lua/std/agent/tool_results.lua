--- Converts the return values of a tool's handler to the result format that hooks, events and the session use.
local json = require "std.json"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

M.INTERRUPTED = "The call was interrupted, and may or may not have taken effect."

local MAX_OUTPUT_BYTES <const> = 1 << 20

---@class panto.ToolResult
---@field output string
---@field images? { media_type: string, data: string }[] With the data in base64.
---@field is_error? boolean
---@field details? table For the tool's view; never sent to the model.

---@param output string
---@return panto.ToolResult
function M.create_error_result(output)
  return { output = output, is_error = true }
end

--- A string is the output, a table with `output` is a complete result, and other values become JSON.
---@param value any
---@param err any
---@return panto.ToolResult
function M.convert_handler_result(value, err)
  if not value and err ~= nil then
    return M.create_error_result(tostring(type(err) == "table" and err.message or err))
  elseif type(value) == "table" and type(value.output) == "string" then
    return { output = value.output, images = value.images, is_error = value.is_error, details = value.details }
  elseif value == nil or type(value) == "string" then
    return { output = value or "" }
  end
  local encoded, encode_error = json.try_encode(value)
  if not encoded then
    return M.create_error_result("the tool returned a value that cannot be encoded as JSON: " .. encode_error)
  end
  return { output = encoded }
end

--- Returns the start and the end of `output`, in about `max_bytes` bytes.
---@param output string
---@param max_bytes integer
---@return string
function M.truncate_output(output, max_bytes)
  if #output <= max_bytes then
    return output
  end
  local note = ("\n[%s cut from the middle]\n"):format(text.format_byte_size(#output - max_bytes))
  return text.head(output, max_bytes // 2) .. note .. text.tail(output, max_bytes // 2)
end

--- Masks the strings of a decoded JSON value in place.
---@param value any
---@param masker panto.Masker
---@return any value
local function redact_strings(value, masker)
  if type(value) == "string" then
    return masker:redact(value)
  elseif type(value) == "table" then
    for key, item in pairs(value) do
      value[key] = redact_strings(item, masker)
    end
  end
  return value
end

--- Returns a masked copy of `details`, or nil if it is not a table that JSON can encode.
---@param details any
---@param masker? panto.Masker
---@return table?
local function redact_details(details, masker)
  local encoded = type(details) == "table" and json.try_encode(details)
  if not encoded then
    return nil
  end
  local copy = json.decode(secrets.redact(encoded), true)
  if masker then
    redact_strings(copy, masker)
  end
  return copy
end

---@param image any
---@return panto.Block?
local function create_image_block(image)
  if type(image) == "table" and type(image.media_type) == "string" and type(image.data) == "string" then
    return { type = "image", media_type = image.media_type, data = image.data }
  end
  return nil
end

---@param call panto.Block
---@param result panto.ToolResult
---@param masker? panto.Masker Without one, only registered secrets are masked.
---@return panto.Message
function M.create_message(call, result, masker)
  local redacted_output = masker and masker:redact(result.output) or secrets.redact(result.output)
  local output = M.truncate_output(text.to_valid_utf8(redacted_output), MAX_OUTPUT_BYTES)
  local content = { { type = "text", text = output } }
  if type(result.images) == "table" then
    tables.extend(content, tables.map(result.images, create_image_block))
  end
  return {
    role = "tool",
    call_id = call.id,
    name = call.name,
    content = content,
    is_error = result.is_error and true or nil,
    details = redact_details(result.details, masker),
  }
end

return M
