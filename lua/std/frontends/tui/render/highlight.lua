--- Highlights source code line by line.
local kernel = require "panto.kernel.highlight"
local tables = require "std.util.tables"

local M = {}

-- Grammars are slow on long lines, and nobody reads a huge block, so code beyond these sizes is not highlighted.
local MAX_LINE_BYTES <const> = 500
local MAX_BLOCK_BYTES <const> = 64 * 1024

--- TextMate scopes and their styles; a longer scope comes before one that it starts with.
local STYLES <const> = {
  { "comment", "comment" },
  { "string", "string" },
  { "constant", "number" },
  { "keyword.operator.word", "keyword" },
  { "keyword.operator", "" },
  { "keyword", "keyword" },
  { "storage", "keyword" },
  { "variable.language", "keyword" },
  { "variable.function", "func" },
  { "entity.name.function", "func" },
  { "entity.name.tag", "func" },
  { "entity.other.attribute-name", "type" },
  { "entity", "type" },
  { "support.function", "func" },
  { "support.macro", "func" },
  { "support.constant", "number" },
  { "support", "type" },
  { "meta.interpolation", "" },
  { "meta.template.expression", "" },
  { "meta.diff", "muted" },
  { "markup.inserted", "added" },
  { "markup.deleted", "removed" },
  { "markup.heading", "heading" },
  { "markup.raw", "code" },
}

local SCOPES <const> = tables.map(STYLES, function(scope_style)
  return scope_style[1]
end)

--- Names in common use that the grammars do not recognize; false is plain text.
local ALIASES <const> = {
  [""] = false,
  console = "sh",
  csharp = "cs",
  docker = "dockerfile",
  golang = "go",
  jsonc = "json",
  jsx = "tsx",
  mjs = "js",
  cjs = "js",
  objc = "m",
  plain = false,
  plaintext = false,
  shell = "sh",
  text = false,
  txt = false,
}

---@class panto.Highlighter
---@field private parser? panto.kernel.Highlighter
---@field private remaining_bytes integer
local Highlighter = {}
Highlighter.__index = Highlighter

--- Highlights the next line.
---@param source string Sanitized, with no line break.
---@return panto.Line
function Highlighter:highlight_line(source)
  self.remaining_bytes = self.remaining_bytes - #source - 1
  local scope_ranges = self.parser
    and self.remaining_bytes > 0
    and #source <= MAX_LINE_BYTES
    and self.parser:highlight_line(source)
  if not scope_ranges then
    return { { source } }
  end
  local line = {}
  local offset = 1
  for index = 1, #scope_ranges, 2 do
    local scope_style = STYLES[scope_ranges[index + 1]]
    line[#line + 1] = { source:sub(offset, scope_ranges[index]), scope_style and scope_style[2] }
    offset = scope_ranges[index] + 1
  end
  return line
end

--- Returns a highlighter with the same state, for a line that may still change.
---@return panto.Highlighter
function Highlighter:copy()
  return setmetatable(
    { parser = self.parser and self.parser:copy(), remaining_bytes = self.remaining_bytes },
    Highlighter
  )
end

--- Returns the language identifier of a file: its extension, or else a name such as `Makefile`.
---@param path string
---@return string
function M.detect_language(path)
  return path:sub(-64):match "[^./]*$"
end

--- Text in an unknown language stays plain.
---@param language? string A name or a file extension.
---@return panto.Highlighter
function M.new(language)
  local name = (language or ""):match("^[%w+#_-]*"):lower()
  local alias = ALIASES[name]
  local parser = alias ~= false and kernel.new(alias or name, SCOPES) or nil
  return setmetatable({ parser = parser, remaining_bytes = MAX_BLOCK_BYTES }, Highlighter)
end

return M
