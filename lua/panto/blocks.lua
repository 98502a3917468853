--- Converts the content blocks of MCP and ACP into panto's blocks.
local blocks = require "std.services.message.content_blocks"

---@class panto.api.blocks
local M = {
  from_content = blocks.from_content,
  from_resource = blocks.from_resource,
}

return M
