--- Reads the merged settings. The active ones are in `panto.ext.config`.
local public_api = require "std.workspace.public_api"

---@class panto.api.config
local M = {
  load = public_api.load_config,
}

return M
