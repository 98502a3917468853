--- Computes the result of an edit without writing it, for the tool and for its approval dialog.
local prefix = (...):match "^(.*)%.plan$"
local match = require(prefix .. ".match")
local panto = require "panto"
local mismatch = panto.lazy_require(prefix .. ".mismatch")

local M = { MAX_FILE_BYTES = 256 << 20 }

local MAX_REPLACEMENTS <const> = 500000

---@alias std.edit.Input { path: string, old_text: string, new_text: string, replace_all: boolean? }

---@class std.edit.Plan
---@field content string The file's new content.
---@field spans std.edit.Span[] The replaced ranges of the old content.

--- Returns, for example, `3 times, at lines 1, 4, 9`.
---@param content string
---@param matches std.edit.Span[]
---@return string
local function describe_matches(content, matches)
  local line_numbers = {}
  local line = 1
  local offset = 1
  for index = 1, math.min(#matches, match.MAX_LISTED_MATCHES) do
    line = line + panto.text.count(content:sub(offset, matches[index].start - 1), "\n")
    offset = matches[index].start
    line_numbers[index] = line
  end
  local format = #matches > #line_numbers and "more than %d times, first at lines %s" or "%d times, at lines %s"
  return format:format(#line_numbers, table.concat(line_numbers, ", "))
end

--- Returns the ranges of `content` to replace, which do not overlap.
---@param content string
---@param input std.edit.Input
---@param masker panto.Masker
---@return std.edit.Span[]? spans
---@return string? err
local function find_spans(content, input, masker)
  local max_matches = input.replace_all and MAX_REPLACEMENTS + 1 or nil
  local matches, is_fuzzy = match.find_matches(content, input.old_text, max_matches)
  local old, new = input.old_text, input.new_text
  if not matches[1] then
    old = ""
    new = input.old_text
  end
  if masker:writes_mask(content, old, new, input.path) then
    return nil, panto.secrets.MASK .. " stands for a secret in the file. Edit only the text around it."
  elseif not matches[1] then
    return nil, ("old_text is not in %s. %s"):format(input.path, mismatch.describe_mismatch(content, input, masker))
  elseif matches[2] and (is_fuzzy or not input.replace_all) then
    local hint = is_fuzzy and "Copy it exactly from the file" or "Include more surrounding lines, or set replace_all"
    return nil, ("old_text is in %s %s. %s."):format(input.path, describe_matches(content, matches), hint)
  elseif #matches > MAX_REPLACEMENTS then
    return nil, ("That is more than the limit of %d replacements. Use a command such as sed."):format(MAX_REPLACEMENTS)
  elseif #content + #matches * (#input.new_text - #input.old_text) > M.MAX_FILE_BYTES then
    return nil, ("The file would grow past the limit of %s."):format(panto.text.format_byte_size(M.MAX_FILE_BYTES))
  end
  local spans = {}
  for _, span in ipairs(matches) do
    if not spans[1] or span.start > spans[#spans].stop then
      table.insert(spans, span)
    end
  end
  return spans
end

--- Returns a function that computes the replacement for a span of `content`. Spans must be passed in order.
---@param content string
---@param input std.edit.Input
---@return fun(span: std.edit.Span): string
local function create_replacer(content, input)
  local uses_crlf = match.create_crlf_predicate(content)
  -- CRLF in new_text alone is a request for CRLF.
  local adds_crlf = panto.text.find(input.new_text, "\r\n") and not panto.text.find(input.old_text, "\r\n")
  local cache = { ["\n"] = {}, ["\r\n"] = {} }
  return function(span)
    local original = content:sub(span.start, span.stop)
    local ending = uses_crlf(span.stop) and "\r\n" or "\n"
    if adds_crlf and ending == "\n" and original == input.old_text then
      return input.new_text
    end
    if not cache[ending][original] then
      cache[ending][original] = panto.editing.merge_change(original, input.old_text, input.new_text, ending)
    end
    return cache[ending][original]
  end
end

---@param content string
---@param input std.edit.Input
---@param masker panto.Masker
---@return std.edit.Plan? plan
---@return string? err
local function replace_spans(content, input, masker)
  local spans, err = find_spans(content, input, masker)
  if not spans then
    return nil, err
  end
  local get_replacement = create_replacer(content, input)
  local chunks = {}
  local offset = 1
  for _, span in ipairs(spans) do
    table.insert(chunks, content:sub(offset, span.start - 1))
    table.insert(chunks, get_replacement(span))
    offset = span.stop + 1
  end
  table.insert(chunks, content:sub(offset))
  err = panto.editing.check_encoding(content, content:sub(spans[1].start, spans[1].stop), chunks[2])
  if err then
    return nil, ("%s was not edited: %s."):format(input.path, err)
  end
  return { content = table.concat(chunks), spans = spans }
end

--- Edits a file whose lines end in CR, by converting them to LF and back. Every byte keeps its offset.
---@param content string
---@param input std.edit.Input
---@param masker panto.Masker
---@return std.edit.Plan? plan
---@return string? err
local function replace_spans_with_cr(content, input, masker)
  local plan, err = replace_spans((content:gsub("\r", "\n")), {
    path = input.path,
    old_text = input.old_text:gsub("\r\n?", "\n"),
    new_text = input.new_text:gsub("\r\n?", "\n"),
    replace_all = input.replace_all,
  }, masker)
  if plan then
    plan.content = plan.content:gsub("\n", "\r")
  end
  return plan, err
end

---@param content string
---@param input std.edit.Input
---@param ctx panto.Context
---@return std.edit.Plan? plan
---@return string? err
function M.create_plan(content, input, ctx)
  if input.old_text == input.new_text then
    return nil, "old_text and new_text are the same"
  end
  local text_error = panto.editing.check_text(content)
  if text_error then
    return nil, ("%s was not edited: %s."):format(input.path, text_error)
  end
  local is_cr_only = panto.text.find(content, "\r") and not panto.text.find(content, "\n")
  local apply_edit = is_cr_only and replace_spans_with_cr or replace_spans
  local plan, err = apply_edit(content, input, panto.secrets.get_masker(ctx))
  if plan and plan.content == content then
    return nil, "The edit would change nothing: the file has that text already, and an edit keeps its line ends."
  end
  return plan, err
end

return M
