--- Encodes and decodes JSON. Keys are encoded in sorted order. An empty table is an object, unless it was decoded from
--- an array or created by `array`.
local json = require "std.json"

---@class panto.api.json
local M = {
  encode = json.encode,
  try_encode = json.try_encode,
  decode = json.decode,
  array = json.array,
  raw = json.raw,
  is_array = json.is_array,
  is_object = json.is_object,
  --- The value that represents JSON `null`.
  ---@type lightuserdata
  null = json.null,
}

return M
