--- Converts a server's responses into tool results.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local schemas = require(prefix .. ".schema")
local values = require(prefix .. ".values")

local M = {}

local MAX_OUTPUT_BYTES <const> = 50 * 1024
local MAX_IMAGES <const> = 8

--- Truncates long output, and saves the complete text in a file that the model can read in parts.
---@param output string
---@param ctx panto.ToolContext
---@return string
local function truncate_output(output, ctx)
  if #output <= MAX_OUTPUT_BYTES then
    return output
  end
  output = panto.secrets.get_masker(ctx):redact(output)
  local note = ("Truncated at %s of %s"):format(
    panto.text.format_byte_size(MAX_OUTPUT_BYTES),
    panto.text.format_byte_size(#output)
  )
  local directory = panto.fs.temporary_folder "panto"
  local path = directory and directory .. "/output.txt"
  if path and panto.fs.write(path, output) then
    note = note .. "; the full output is in " .. path
  end
  return ("%s\n[%s]"):format(panto.text.head(output, MAX_OUTPUT_BYTES), note)
end

--- Appends `structured_content` as JSON, unless the server repeated it in `texts`, as most do.
---@param texts string[]
---@param structured_content any
local function append_structured_content(texts, structured_content)
  local encoded_content = panto.json.encode(structured_content)
  local wrapped_result = values.coerce_object(structured_content).result
  for _, text in ipairs(texts) do
    local decoded_text = panto.json.decode(text)
    if text == wrapped_result or (decoded_text ~= nil and panto.json.encode(decoded_text) == encoded_content) then
      return
    end
  end
  table.insert(texts, encoded_content)
end

---@param ctx panto.ToolContext
---@param items any
---@param convert_item fun(item: any): panto.Block
---@param structured_content? any
---@return panto.ToolResult
local function build_result(ctx, items, convert_item, structured_content)
  local texts, images = {}, {}
  for _, item in ipairs(values.coerce_array(items)) do
    local block = convert_item(item)
    if block.type == "image" and #images < MAX_IMAGES then
      table.insert(images, block)
    else
      table.insert(texts, block.text or ("[An image was omitted: the limit is %d for one result.]"):format(MAX_IMAGES))
    end
  end
  if structured_content ~= nil and structured_content ~= panto.json.null then
    append_structured_content(texts, structured_content)
  end
  local output = "[The result is empty.]"
  if texts[1] then
    output = truncate_output(table.concat(texts, "\n"), ctx)
  elseif images[1] then
    output = panto.text.format_count(#images, "image") .. "."
  end
  return { output = output, images = images }
end

--- Returns the reason that `structured_content` violates `output_schema`, or nil.
---@param output_schema table
---@param structured_content any
---@return string? err
local function check_structured_content(output_schema, structured_content)
  if structured_content == nil then
    return "structuredContent is missing"
  elseif output_schema.type ~= "object" then
    output_schema = { type = "object", properties = { structuredContent = output_schema } }
    structured_content = { structuredContent = structured_content }
  end
  local _, err = panto.schema.check(schemas.sanitize_schema(output_schema), structured_content)
  return err
end

--- Converts the response to `tools/call`. A schema violation only adds a note, because the call has taken effect.
---@param response table
---@param ctx panto.ToolContext
---@param output_schema? any
---@return panto.ToolResult
function M.convert_call_response(response, ctx, output_schema)
  local result = build_result(ctx, response.content, panto.blocks.from_content, response.structuredContent)
  result.is_error = response.isError == true
  if panto.json.is_object(output_schema) and not result.is_error then
    local err = check_structured_content(output_schema, response.structuredContent)
    if err then
      local note = "\n[The result does not match the tool's outputSchema: %s]"
      result.output = result.output .. note:format(panto.text.summary(err, 300))
    end
  end
  return result
end

--- Converts the response to `resources/read`.
---@param response table
---@param ctx panto.ToolContext
---@return panto.ToolResult
function M.convert_read_response(response, ctx)
  return build_result(ctx, response.contents, panto.blocks.from_resource)
end

--- Converts the items of `resources/list`.
---@param resources table[]
---@param ctx panto.ToolContext
---@return panto.ToolResult
function M.convert_resource_list(resources, ctx)
  return build_result(ctx, resources, function(resource)
    resource.type = "resource_link"
    return panto.blocks.from_content(resource)
  end)
end

return M
