--- Renders a session's complete current branch as Markdown, as one self-contained HTML page, or as terminal text.
local json = require "std.json"
local masking = require "std.services.masking"
local message = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

---@class panto.ExportSection
---@field kind "user"|"assistant"|"thinking"|"call"|"result"|"error"|"summary"
---@field heading string
---@field text? string
---@field image? panto.Block

---@class panto.ExportFormat
---@field render_header fun(title: string, subtitle: string): string
---@field render_section fun(section: panto.ExportSection): string
---@field footer string

local LITERAL_KINDS <const> = tables.to_set { "call", "result", "error" }
local COLLAPSED_KINDS <const> = tables.to_set { "thinking", "result", "summary" }

---@param block panto.Block
---@return string
local function format_tool_input(block)
  local input = json.decode(block.arguments)
  if not json.is_object(input) then
    return block.arguments
  end
  local lines = tables.map(tables.list_keys(input), function(key)
    local value = input[key]
    return ("%s: %s"):format(key, type(value) == "string" and value or json.encode(value))
  end)
  return table.concat(lines, "\n")
end

---@param parent_message panto.Message
---@param block panto.Block
---@return panto.ExportSection
local function create_section(parent_message, block)
  if block.type == "tool_call" then
    return { kind = "call", heading = "Call: " .. block.name, text = format_tool_input(block) }
  end
  local section = { text = block.text }
  if block.type == "image" then
    section.image = block
  end
  if block.type == "thinking" then
    section.kind = "thinking"
    section.heading = "Thinking"
  elseif parent_message.role == "tool" then
    section.kind = parent_message.is_error and "error" or "result"
    section.heading = (parent_message.is_error and "Error: " or "Result: ") .. tostring(parent_message.name)
  else
    section.kind = parent_message.role
    section.heading = parent_message.role == "user" and "User" or "Assistant"
  end
  return section
end

---@param entry panto.SessionEntry
---@return panto.ExportSection[]
local function list_sections(entry)
  if entry.type == "compaction" then
    return { { kind = "summary", heading = "Summary for compaction", text = entry.summary } }
  elseif not entry.message or entry.message.notice then
    return {}
  end
  local sections = {}
  for _, block in ipairs(entry.message.content) do
    local section = create_section(entry.message, block)
    if section.image or not text.is_blank(section.text or "") then
      table.insert(sections, section)
    end
  end
  if message.is_partial(entry.message) then
    local cause = tostring(entry.message.error or "interrupted")
    table.insert(sections, { kind = "error", heading = "Unfinished reply", text = cause })
  end
  return sections
end

---@param raw_text string
---@return string
local function escape_html(raw_text)
  return (
    text.inert(raw_text):gsub("[&<>\"']", function(character)
      return ("&#%d;"):format(character:byte())
    end)
  )
end

---@param raw_text string
---@return string
local function escape_markdown(raw_text)
  return (text.inert(raw_text):gsub("\n", " "):gsub("[\\`*_%[%]<>&#!|~]", "\\%0"))
end

--- Every body is fenced, so that no text can become a heading, a link, an image or HTML.
---@type panto.ExportFormat
local MARKDOWN <const> = {
  render_header = function(title, subtitle)
    return ("# %s\n\n%s\n"):format(escape_markdown(title), escape_markdown(subtitle))
  end,
  render_section = function(section)
    local body = section.text or ""
    if section.image then
      body = ("[image: %s]"):format(section.image.media_type)
    end
    local fence = "```"
    for backticks in body:gmatch "```+" do
      if #backticks >= #fence then
        fence = backticks .. "`"
      end
    end
    local is_top_level = section.kind == "user" or section.kind == "assistant"
    local heading = (is_top_level and "## " or "### ") .. escape_markdown(section.heading)
    local language = LITERAL_KINDS[section.kind] and "text" or "markdown"
    local sanitized_body = text.inert(body):gsub("\n$", "")
    return ("\n%s\n\n%s%s\n"):format(heading, fence, language) .. sanitized_body .. "\n" .. fence .. "\n"
  end,
  footer = "",
}

local HTML_HEADER <const> = [[
<!doctype html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>%s</title>
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; margin-bottom: 0; }
p, summary { color: GrayText; font-size: .85rem; }
details { margin: .75rem 0; padding: .25rem .75rem; border-left: 3px solid #8884; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: .25rem 0; font: inherit; }
img { max-width: 100%%; }
.user { border-color: #48c; background: #48c1; } .assistant { border-color: #4a7; } .error { border-color: #d55; }
.call pre, .result pre, .error pre { font: .85rem/1.4 ui-monospace, monospace; }
</style></head><body><h1>%s</h1><p>%s</p>
]]

---@type panto.ExportFormat
local HTML <const> = {
  render_header = function(title, subtitle)
    return HTML_HEADER:format(escape_html(title), escape_html(title), escape_html(subtitle))
  end,
  render_section = function(section)
    local body
    if section.image then
      local media_type = escape_html(section.image.media_type)
      body = ('<img alt="image" src="data:%s;base64,%s">'):format(media_type, escape_html(section.image.data))
    else
      body = "<pre>\n" .. escape_html(section.text) .. "</pre>"
    end
    local open_attribute = COLLAPSED_KINDS[section.kind] and "" or " open"
    local template = '<details class="%s"%s><summary>%s</summary>%s</details>\n'
    return template:format(section.kind, open_attribute, escape_html(section.heading), body)
  end,
  footer = "</body></html>\n",
}

---@type panto.ExportFormat
local TEXT <const> = {
  render_header = function(_, subtitle)
    return text.inert(subtitle) .. "\n"
  end,
  render_section = function(section)
    local body = section.image and "[image]" or text.trim(section.text)
    return text.inert("\n── " .. section.heading .. "\n" .. body .. "\n")
  end,
  footer = "",
}

local FORMATS <const> = { markdown = MARKDOWN, html = HTML, text = TEXT }

--- Returns an iterator over the document, with one chunk for each entry, so that memory does not grow with the session.
--- Secrets are masked again, since a session of an earlier release may contain some.
---@param session panto.Session
---@param format_name "markdown"|"html"|"text"
---@return fun(): string?
function M.iterate_chunks(session, format_name)
  local format = FORMATS[format_name]
  local header = session.header
  local entries = session:path()
  local masker = masking.create_masker(header.cwd)
  local index = -1
  return function()
    index = index + 1
    if index == 0 then
      local start_time = os.date("%Y-%m-%d %H:%M", header.created)
      local subtitle = ("Session %s, started %s in %s"):format(session.id, start_time, header.cwd)
      return format.render_header(masker:redact(header.title or ""), subtitle)
    elseif index <= #entries then
      return table.concat(tables.map(list_sections(entries[index]), function(section)
        section.text = section.text and masker:redact(section.text)
        return format.render_section(section)
      end))
    elseif index == #entries + 1 then
      return format.footer
    end
  end
end

--- Returns the format that the extension of `path` selects.
---@param path string
---@return "html"|"markdown"
function M.get_format_name(path)
  return path:lower():find "%.html?$" and "html" or "markdown"
end

return M
