--- Converts web pages to text.
local html = require "std.system.html"

---@class panto.api.html
local M = {
  decode = html.decode,
  to_markdown = html.to_markdown,
}

return M
