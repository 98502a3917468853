--- Converts tool names and call ids to formats that the APIs accept. The conversion is deterministic, so that a
--- resumed conversation has the same encoding.
local bytes = require "panto.kernel.bytes"
local message = require "std.services.message"

local M = {}

local MAX_NAME_LENGTH <const> = 64
local SHORT_ID_LENGTH <const> = 9

---@param declared_name string
---@return string
function M.encode_tool_name(declared_name)
  local name = message.to_wire_name(declared_name)
  if #name > MAX_NAME_LENGTH then
    local suffix = "_" .. bytes.compute_sha256(declared_name):sub(1, 8)
    return name:sub(1, MAX_NAME_LENGTH - #suffix) .. suffix
  end
  return name ~= "" and name or "unnamed"
end

---@param id string
---@param target panto.Target
---@param is_own_call boolean
---@return boolean
local function is_valid_id(id, target, is_own_call)
  if target.quirks.short_ids then
    return #id == SHORT_ID_LENGTH and not id:find "[^A-Za-z0-9]"
  elseif id == "" then
    return false
  elseif is_own_call and target.writer.PRESERVES_OWN_IDS then
    return true
  end
  return #id <= target.writer.MAX_ID_LENGTH and not id:find "[^A-Za-z0-9_-]"
end

--- Returns `id` if `target` accepts it and it is not in `used_ids`, and otherwise an id derived from it.
---@param id string
---@param target panto.Target
---@param is_own_call boolean The model of `target` generated the call.
---@param used_ids table<string, true>
---@param salt string Distinguishes calls that have the same id.
---@return string
function M.encode_call_id(id, target, is_own_call, used_ids, salt)
  if is_valid_id(id, target, is_own_call) and not used_ids[id] then
    return id
  end
  repeat
    local digest = bytes.compute_sha256(salt .. id)
    id = target.quirks.short_ids and digest:sub(1, SHORT_ID_LENGTH) or "call_" .. digest:sub(1, 24)
  until not used_ids[id]
  return id
end

return M
