--- The public functions that mask secrets. Their comments are the text of the API reference.
local lazy_require = require "std.util.lazy_require"
local diff = lazy_require "std.util.diff"
local masking = lazy_require "std.agent.masking"

local M = {}

local MAX_DIFF_BYTES <const> = 64 * 1024
local MAX_MASKED_BYTES <const> = 4 << 20

--- Returns the masker of the calling agent, which also detects secrets that were never registered with `remember`.
---@param ctx panto.Context
---@return panto.Masker masker
function M.get_masker(ctx)
  return masking.get_masker(ctx.agent)
end

--- Returns the changed region of the file at `path` for a result's `details`, or nil if it is too large. Secrets are
--- masked first, because the region may start or end inside one.
---@param ctx panto.Context
---@param path string
---@param old string The file's content before the change.
---@param new string The file's content after the change.
---@return { line: integer, old: string, new: string }? region
function M.describe_change(ctx, path, old, new)
  if #old <= MAX_MASKED_BYTES then
    local masker = M.get_masker(ctx)
    old = masker:redact(old, path)
    new = masker:redact(new, path)
  end
  return diff.find_changed_region(old, new, MAX_DIFF_BYTES)
end

return M
