--- Encodes and decodes TOML.
local toml = require "std.util.toml"

---@class panto.api.toml
local M = {
  decode = toml.decode,
  encode = toml.encode,
}

return M
