--- The scripted model: a protocol that returns prepared replies in order.
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

M.PROTOCOL = "panto.testing"

---@class panto.ScriptedCall
---@field tool string A tool's declared name.
---@field input? table|string A string is used as the JSON text, even if it is malformed.

---@class panto.ScriptedReply
---@field text? string
---@field thinking? string
---@field tool? string The tool of a reply with one call.
---@field input? table|string The input of that call.
---@field calls? panto.ScriptedCall[]
---@field usage? panto.Usage
---@field error? string The request fails with this message.

---@alias panto.TestReply string|panto.ScriptedReply|fun(request: panto.ProtocolRequest): string|panto.ScriptedReply

local REPLY_FIELDS <const> = { "calls", "error", "input", "text", "thinking", "tool", "usage" }

---@param reply panto.ScriptedReply
---@param request_number integer
---@param emit fun(event: table)
local function emit_reply(reply, request_number, emit)
  for _, kind in ipairs { "thinking", "text" } do
    if reply[kind] then
      emit { type = kind .. "_delta", text = reply[kind] }
    end
  end
  for index, call in ipairs(reply.calls or { reply.tool and reply }) do
    emit { type = "tool_call", id = ("call_%d_%d"):format(request_number, index), name = call.tool, input = call.input }
  end
  if reply.usage then
    emit(tables.merge(reply.usage, { type = "usage" }))
  end
end

--- Returns a protocol that removes each reply from the front of `replies`, and appends each request to `requests`.
---@param replies panto.TestReply[]
---@param requests panto.ProtocolRequest[]
---@return panto.Protocol
function M.create_protocol(replies, requests)
  local function stream_reply(request, emit)
    table.insert(requests, request)
    local reply = table.remove(replies, 1)
    if type(reply) == "function" then
      reply = reply(request)
    end
    if type(reply) == "string" then
      reply = { text = reply }
    elseif type(reply) ~= "table" then
      return nil, ("there is no scripted reply for request %d"):format(#requests)
    end
    for field in pairs(reply) do
      if not tables.find_index(REPLY_FIELDS, field) then
        return nil, ("a reply has no field %s%s"):format(field, text.format_suggestion(tostring(field), REPLY_FIELDS))
      end
    end
    emit_reply(reply, #requests, emit)
    if reply.error then
      return nil, reply.error
    end
    return true
  end
  return { name = M.PROTOCOL, stream = stream_reply }
end

return M
