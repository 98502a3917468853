--- Converts the content blocks that MCP and ACP share to panto's. Content that a model cannot accept becomes a text
--- note, because one invalid image in a conversation would make the provider reject every later request.
local bytes = require "panto.kernel.bytes"
local json = require "std.json"
local text = require "std.util.text"

---@class std.blocks
local M = {}

local MAX_IMAGE_BASE64 <const> = 5 << 20

---@param value any
---@return string?
local function get_nonempty_string(value)
  if type(value) == "string" and value ~= "" then
    return value
  end
  return nil
end

---@param content string
---@return panto.Block
local function create_text_block(content)
  return { type = "text", text = content }
end

---@param encoded string
---@return string?
local function decode_base64(encoded)
  local url_safe = encoded:gsub("[%s=]", ""):gsub("[+/]", { ["+"] = "-", ["/"] = "_" })
  return (bytes.decode_base64url(url_safe))
end

--- Detects the media type from the data, because servers often declare the wrong one.
---@param value any Base64 text, if it is valid.
---@param options { label: string, allows_text: boolean } `label` names the content in a note.
---@return panto.Block
local function convert_binary_content(value, options)
  local encoded = get_nonempty_string(value)
  if encoded and #encoded > MAX_IMAGE_BASE64 then
    local limit = text.format_byte_size(MAX_IMAGE_BASE64)
    return create_text_block(("[%s was omitted: it is over %s.]"):format(options.label, limit))
  end
  local data = encoded and decode_base64(encoded)
  if data then
    local media_type = text.detect_image_type(data)
    if media_type then
      return { type = "image", media_type = media_type, data = bytes.encode_base64(data) }
    elseif options.allows_text and utf8.len(data) and not data:find("\0", 1, true) then
      return create_text_block(("%s:\n%s"):format(options.label, data))
    end
  end
  return create_text_block(
    ("[%s was omitted: it is not text or a PNG, JPEG, GIF or WebP image.]"):format(options.label)
  )
end

--- Returns the path of a `file:` URI, because tools accept paths, and any other URI unchanged.
---@param value any
---@return string
local function format_location(value)
  local uri = get_nonempty_string(value) or "with no URI"
  local path = uri:match "^file://(/.*)" or uri:match "^file://localhost(/.*)"
  if not path then
    return uri
  end
  return (path:gsub("%%(%x%x)", function(code)
    return string.char(tonumber(code, 16))
  end))
end

--- Converts the contents of a resource, which has `uri` and either `text` or `blob`.
---@param resource any
---@return panto.Block
function M.from_resource(resource)
  resource = json.is_object(resource) and resource or {}
  local location = format_location(resource.uri)
  if type(resource.text) == "string" then
    return create_text_block(("<resource at=%s>\n%s\n</resource>"):format(json.encode(location), resource.text))
  end
  return convert_binary_content(resource.blob, { label = "The resource " .. location, allows_text = true })
end

--- Converts a content block of any type.
---@param block any
---@return panto.Block
function M.from_content(block)
  block = json.is_object(block) and block or {}
  if block.type == "text" and type(block.text) == "string" then
    return create_text_block(block.text)
  elseif block.type == "image" then
    return convert_binary_content(block.data, { label = "The image", allows_text = false })
  elseif block.type == "resource" then
    return M.from_resource(block.resource)
  elseif block.type == "resource_link" then
    local name = get_nonempty_string(block.name) or "resource"
    local description = get_nonempty_string(block.description) and " " .. block.description or ""
    return create_text_block(("[%s](%s)%s"):format(name, format_location(block.uri), description))
  end
  local type_name = text.summary(get_nonempty_string(block.type) or "unknown", 40)
  return create_text_block(("[Content of type %s was omitted.]"):format(type_name))
end

return M
