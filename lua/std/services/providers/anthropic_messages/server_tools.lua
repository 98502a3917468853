--- Reads the blocks of tools that Anthropic's server runs itself, and the citations in the text that follows them.
--- Each block is stored as reasoning, so that only the model that generated it receives it again.
local json = require "std.json"

local M = {}

---@class panto.ServerToolReader
---@field package builder panto.ResponseBuilder
---@field package part? panto.ReplyPart The part of the open block.
---@field package input_chunks string[]
---@field package cited_urls string[] Those of the open block.
local ServerToolReader = {}
ServerToolReader.__index = ServerToolReader

--- Returns the part for `block`, or nil if it is neither text nor a server tool's block.
---@param block table
---@return panto.ReplyPart?
function ServerToolReader:start_block(block)
  self.input_chunks = {}
  self.cited_urls = {}
  self.part = nil
  if block.type == "text" then
    -- The server splits a paragraph into one block for each cited passage.
    self.part = self.builder:ensure_last_part "text"
    self.builder:append_delta(self.part, block.text)
  elseif block.type == "server_tool_use" or block.type == "web_search_tool_result" then
    self.part = self.builder:add_part "thinking"
    self.part.wire = { server_block = block }
    self.builder.wire = self.builder.wire or {}
    self.builder.wire.has_server_calls = true
  end
  return self.part
end

--- Returns whether `delta` belongs to a server tool's input or to a citation.
---@param delta table
---@return boolean
function ServerToolReader:read_delta(delta)
  if self.part and type(delta.partial_json) == "string" then
    table.insert(self.input_chunks, delta.partial_json)
    return true
  elseif self.part and json.is_object(delta.citation) and type(delta.citation.url) == "string" then
    if self.cited_urls[#self.cited_urls] ~= delta.citation.url then
      table.insert(self.cited_urls, delta.citation.url)
    end
    return true
  end
  return false
end

function ServerToolReader:finish_block()
  local part = self.part
  self.part = nil
  local block = part and part.wire and part.wire.server_block
  if part and self.cited_urls[1] then
    self.builder:append_delta(part, (" (%s)"):format(table.concat(self.cited_urls, ", ")))
  elseif part and block and block.type == "server_tool_use" then
    local input = json.decode(table.concat(self.input_chunks))
    if json.is_object(input) then
      block.input = input
      self.builder:append_delta(part, ("Searching the web: %s\n"):format(input.query or ""))
    end
  end
end

---@param builder panto.ResponseBuilder
---@return panto.ServerToolReader
function M.create_reader(builder)
  return setmetatable({ builder = builder, input_chunks = {}, cited_urls = {} }, ServerToolReader)
end

--- Returns the encoded `blocks` of a reply without the server tool calls that have no result among them.
---@param blocks table[]
---@return table[]
function M.remove_pending_calls(blocks)
  local has_result = {}
  for _, block in ipairs(blocks) do
    if block.tool_use_id then
      has_result[block.tool_use_id] = true
    end
  end
  local retained_blocks = {}
  for _, block in ipairs(blocks) do
    if block.type ~= "server_tool_use" or has_result[block.id] then
      table.insert(retained_blocks, block)
    end
  end
  return retained_blocks
end

return M
