--- Converts web pages to text for a model.
local bytes = require "panto.kernel.bytes"
local thread_jobs = require "std.system.async.thread_jobs"
local kernel = require "panto.kernel.html"

---@class panto.html
local M = {}

local MAX_TAGS <const> = 200000
local IGNORED_TAGS <const> = { "script", "style", "noscript", "template", "svg", "iframe", "nav", "img" }

--- Decodes the bytes of a page to UTF-8.
---@param data string
---@param charset? string The charset from a Content-Type header or a meta tag; UTF-8 by default.
---@return string
function M.decode(data, charset)
  return (bytes.decode_text(data, charset))
end

--- Converts `html` to Markdown, omitting scripts, styles, images and navigation.
---@async
---@param html string
---@return string? markdown
---@return string? err
function M.to_markdown(html)
  if bytes.count(html, "<") > MAX_TAGS then
    return nil, ("the page has more than the limit of %d tags"):format(MAX_TAGS)
  end
  return thread_jobs.await_result(kernel.to_markdown(bytes.to_valid_utf8(html), IGNORED_TAGS))
end

return M
