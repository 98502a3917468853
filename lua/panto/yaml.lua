--- Decodes YAML.
local yaml = require "panto.kernel.yaml"

---@class panto.api.yaml
local M = {
  decode = yaml.decode,
}

return M
