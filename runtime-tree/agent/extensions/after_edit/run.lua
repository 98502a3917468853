--- Compares the files of one tool call with their earlier content, and runs the checks on those that changed.
local prefix = (...):match "^(.*)%.run$"
local panto = require "panto"
local commands = panto.lazy_require(prefix .. ".commands")
local syntax = require(prefix .. ".syntax")

local M = {}

local MAX_FILE_BYTES <const> = 4 << 20
local MAX_ERROR_BYTES <const> = 400

---@class std.after_edit.File
---@field path string A real path.
---@field content? string The content before the call. Nil for a new file.

--- Returns the content of `path`, or nil if it is missing, too large or not readable without a prompt.
---@async
---@param path string
---@param ctx panto.Context
---@return string?
local function read_content(path, ctx)
  if not ctx.permissions:allows("fs:read:" .. path, true) then
    return nil
  end
  local file <close> = ctx.permissions:open(path)
  return file and (file:read_all(MAX_FILE_BYTES))
end

---@async
---@param paths string[]
---@param ctx panto.Context
---@return std.after_edit.File[]
function M.read_files(paths, ctx)
  local files = {}
  local seen_paths = {}
  for _, path in ipairs(paths) do
    local real_path = panto.path.resolve(path, ctx.cwd)
    if not seen_paths[real_path] then
      seen_paths[real_path] = true
      table.insert(files, { path = real_path, content = read_content(real_path, ctx) })
    end
  end
  return files
end

--- Appends the findings about `file` to `notes`. A file that had a syntax error before the call is not reported,
--- because it is probably in a dialect that the parser does not know.
---@async
---@param file std.after_edit.File
---@param notes string[]
---@param ctx panto.Context
local function check_file(file, notes, ctx)
  local content = read_content(file.path, ctx)
  if not content or content == file.content then
    return
  end
  local display_path = panto.path.inside(file.path, panto.path.resolve(ctx.cwd)) or file.path
  local err = syntax.find_error(file.path, content, ctx)
  if err and not (file.content and syntax.find_error(file.path, file.content, ctx)) then
    local cause = panto.text.summary(panto.secrets.get_masker(ctx):redact(err, file.path), MAX_ERROR_BYTES)
    table.insert(notes, ("[%s was saved, but now has a syntax error: %s]"):format(display_path, cause))
    return
  end
  if not next(panto.ext.config.after_edit or {}) then
    return
  end
  for _, name in ipairs(commands.select_names(file.path, ctx)) do
    local failure = commands.run_command(name, file.path, ctx)
    local new_content = read_content(file.path, ctx)
    if new_content and new_content ~= content then
      local region = panto.editing.describe_change(ctx, file.path, content, new_content)
      table.insert(notes, ("[%s changed %s. %s]"):format(name, display_path, commands.format_region(region)))
      content = new_content
    end
    if failure then
      table.insert(notes, ("[%s failed on %s: %s]"):format(name, display_path, failure))
    end
  end
end

---@async
---@param files std.after_edit.File[]
---@param ctx panto.Context
---@return string? report Nil if there is nothing to report.
function M.check_files(files, ctx)
  local notes = {}
  for _, file in ipairs(files) do
    check_file(file, notes, ctx)
  end
  return notes[1] and table.concat(notes, "\n")
end

return M
