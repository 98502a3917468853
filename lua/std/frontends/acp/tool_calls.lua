--- Describes a tool call to an editor, from the same view that the terminal interface renders.
local json = require "std.json"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_TITLE_BYTES <const> = 300
local MAX_PART_BYTES <const> = 64 * 1024
local TOOL_KINDS <const> = {
  ["std.read"] = "read",
  ["std.skill"] = "read",
  ["std.write"] = "edit",
  ["std.edit"] = "edit",
  ["std.apply_patch"] = "edit",
  ["std.shell"] = "execute",
  ["std.grep"] = "search",
  ["std.find"] = "search",
  ["mcp.search"] = "search",
  ["std.fetch"] = "fetch",
  ["std.task"] = "think",
}

--- Editors render text as Markdown, so plain text goes in a fence that is longer than any that it contains.
---@param content string
---@param language? string
---@return string
function M.format_code_block(content, language)
  local max_backtick_count = 2
  for backticks in content:gmatch "`+" do
    max_backtick_count = math.max(max_backtick_count, #backticks)
  end
  local fence = ("`"):rep(max_backtick_count + 1)
  content = text.inert((content:gsub("\27%[[%d;]*[mK]", ""):gsub("\r\n", "\n"):gsub("\n$", "")))
  return ("%s%s\n%s\n%s"):format(fence, language or "", content, fence)
end

---@param part panto.ViewPart
---@param full_text? boolean The text is never truncated.
---@return string? markdown
local function format_part(part, full_text)
  local plain_text = part.code or part.text
  if not plain_text and type(part.diff) == "table" then
    plain_text = part.diff.new
  end
  if type(plain_text) ~= "string" or text.is_blank(plain_text) then
    return type(part.markdown) == "string" and part.markdown or nil
  end
  local needs_truncation = #plain_text > MAX_PART_BYTES and not full_text
  if needs_truncation and part.tail then
    plain_text = "…\n" .. text.tail(plain_text, MAX_PART_BYTES)
  elseif needs_truncation then
    plain_text = text.head(plain_text, MAX_PART_BYTES) .. "\n…"
  end
  return M.format_code_block(plain_text, tostring(part.language or part.path or ""):match "[%w+#]+$")
end

--- Returns the `parts` of a view as one Markdown text.
---@param parts? panto.ViewPart[]
---@param full_text? boolean No part is truncated.
---@return string
function M.format_markdown(parts, full_text)
  local texts = tables.map(parts or {}, function(part)
    return format_part(part, full_text)
  end)
  return table.concat(texts, "\n\n")
end

---@param part any
---@param cwd string
---@param full_text? boolean
---@return table?
local function convert_part(part, cwd, full_text)
  if type(part) ~= "table" then
    return nil
  end
  local diff = part.diff
  if type(diff) == "table" and type(diff.path) == "string" and type(diff.new) == "string" then
    local old_text = type(diff.old) == "string" and diff.old or nil
    return { type = "diff", path = paths.absolute(diff.path, cwd), oldText = old_text, newText = diff.new }
  end
  local markdown = format_part(part, full_text)
  return markdown and { type = "content", content = { type = "text", text = markdown } }
end

--- Returns the `parts` of a view as the `content` of a tool call.
---@param parts any
---@param cwd string
---@param full_text? boolean No part is truncated.
---@return table[]
function M.build_content(parts, cwd, full_text)
  if type(parts) ~= "table" then
    return json.array()
  end
  return json.array(tables.map(parts, function(part)
    return convert_part(part, cwd, full_text)
  end))
end

---@param call panto.ShownCall
---@param ui panto.Ui
---@return panto.ToolView
local function build_view(call, ui)
  local view = ui.describe(call)
  if not view then
    return { title = call.name, body = { { text = call.output or call.progress } } }
  elseif call.name == "std.write" and not call.is_error and (call.output or ""):find "^Created" then
    view.body = { { diff = { path = call.input.path, new = call.input.content } } }
  end
  return view
end

---@param call panto.ShownCall
---@param cwd string
---@return table[]?
local function list_locations(call, cwd)
  if not (TOOL_KINDS[call.name] and json.is_object(call.input) and type(call.input.path) == "string") then
    return nil
  end
  local location = { path = paths.absolute(call.input.path, cwd) }
  local line = call.details and call.details.line or call.input.offset
  if math.type(line) == "integer" and line > 0 then
    location.line = line
  end
  return { location }
end

--- Returns the fields of a `tool_call` or a `tool_call_update`, except its id.
---@param call panto.ShownCall
---@param cwd string
---@param ui panto.Ui
---@return table
function M.describe_call(call, cwd, ui)
  local view = build_view(call, ui)
  local status = "in_progress"
  if call.output then
    status = call.is_error and "failed" or "completed"
  end
  return {
    title = text.summary(view.title, MAX_TITLE_BYTES),
    kind = TOOL_KINDS[call.name] or "other",
    status = status,
    content = M.build_content(view.body, cwd),
    locations = list_locations(call, cwd),
  }
end

return M
