--- Writes a file for `std.write`, and previews the write.
local panto = require "panto"

local M = {}

---@alias std.write.Input { path: string, content: string }

local MAX_DIFF_BYTES <const> = 64 * 1024
local MAX_PREVIEW_BYTES <const> = 1 << 20
local MAX_FILE_BYTES <const> = 256 << 20

--- Returns the bytes to write over `old`, or the reason that the write would damage the file.
---@param old string
---@param input std.write.Input
---@param ctx panto.Context
---@return string? new
---@return string? err
local function build_content(old, input, ctx)
  local content = input.content
  if panto.secrets.get_masker(ctx):writes_mask(old, old, content, input.path) then
    return nil, panto.secrets.MASK .. " stands for a secret in the file, which would be lost; edit the text around it"
  end
  local err = panto.editing.check_text(old, true) or panto.editing.check_encoding(old, old, content)
  if err then
    return nil, err
  end
  return panto.editing.preserve_format(old, content)
end

---@async
---@param input std.write.Input
---@param ctx panto.ToolContext
---@return panto.ToolResult? result
---@return string? err
function M.write_file(input, ctx)
  local path = panto.path.absolute(input.path, ctx.cwd)
  local tracked_file = panto.editing.inspect_file(ctx, path)
  local old, _, code = panto.fs.read(path, MAX_FILE_BYTES)
  local new, err = build_content(old or "", input, ctx)
  if old and new == old then
    tracked_file:mark_read(1, math.huge)
  elseif new then
    err = tracked_file:check_overwrite()
  end
  if err or not new then
    return nil, ("%s was not written. %s"):format(input.path, assert(err):gsub("^%l", string.upper))
  end
  local written, write_error = ctx.permissions:write(path, new)
  if not written then
    return nil, write_error
  end
  tracked_file:mark_written()

  local verb = code == "ENOENT" and "Created" or "Replaced"
  local note = new ~= input.content and ", keeping its BOM and line endings" or ""
  local details = {}
  if old and #old <= MAX_DIFF_BYTES then
    details = { old = old, new = new ~= input.content and new or nil }
  elseif old then
    details = panto.editing.describe_change(ctx, path, old, new) or {}
  end
  local size = panto.text.format_byte_size(#new)
  return { output = ("%s %s (%s)%s."):format(verb, input.path, size, note), details = details }
end

---@param input std.write.Input
---@param ctx panto.Context
---@return panto.ViewPart[]
function M.preview_write(input, ctx)
  local path = panto.path.absolute(input.path, ctx.cwd)
  local old, read_error, code = panto.fs.read(path, MAX_FILE_BYTES)
  if code == "ENOENT" then
    return { { code = input.content, path = input.path } }
  elseif not old then
    return { { text = read_error, role = "warning" }, { code = input.content, path = input.path } }
  end
  local new, err = build_content(old, input, ctx)
  if not new then
    return { { text = "This write will fail: " .. err, role = "warning" } }
  end
  local diff = { old = old, new = new, line = 1 }
  if #old > MAX_PREVIEW_BYTES then
    diff = assert(panto.editing.find_changed_region(old, new, math.maxinteger))
  end
  local parts = { { diff = { path = input.path, old = diff.old, new = diff.new, line = diff.line } } }
  if panto.editing.inspect_file(ctx, path).is_stale then
    table.insert(parts, 1, { text = "This write will fail: the model has not seen a change.", role = "warning" })
  end
  return parts
end

return M
