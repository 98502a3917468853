--- Validates an object against a JSON Schema, in the same way as a tool's input.
local json_schema = require "std.util.json_schema"

---@class panto.api.schema
local M = {
  check = json_schema.check,
  rename_fields = json_schema.rename_fields,
}

return M
