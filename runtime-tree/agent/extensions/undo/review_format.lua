--- Formats a review for the user and for the model.
local format = require((...):match "^(.*)%." .. ".format")
local panto = require "panto"

local M = {}

-- Limits on the diffs that the prompt quotes. Comments are never truncated.
local MAX_QUOTE_BYTES <const> = 4 << 10
local MAX_TOTAL_QUOTE_BYTES <const> = 32 << 10

local PROMPT_INTRODUCTION <const> = "I reviewed your changes to files. Those not listed here stay as they are. "
  .. "Do not reapply a reverted change unless a comment asks for it. Address each comment; if there is none, "
  .. "only acknowledge this."

---@param item panto.ReviewItem
---@return string
function M.format_label(item)
  return ("%s (%s)"):format(item.file.display_path, item.description)
end

---@param item panto.ReviewItem
---@return string
function M.format_heading(item)
  local heading = ("%s  %s"):format(item.id, M.format_label(item))
  if item.file.has_conflict then
    return ("%s (%s)"):format(heading, format.CAUSE_LABELS.conflict)
  end
  return heading
end

--- Lists every item with its number and its diff.
---@param review panto.Review
---@return string
function M.format_listing(review)
  local lines = {}
  for _, item in ipairs(review.items) do
    table.insert(lines, M.format_heading(item))
    if item.hunk then
      table.insert(lines, item.hunk.text)
    end
  end
  return table.concat(lines, "\n")
end

--- Lists the requested reverts and the comments.
---@param review panto.Review
---@return string
function M.format_decisions(review)
  local lines = {}
  for _, file in ipairs(review.files) do
    if file.comment then
      table.insert(lines, ("comment  %s  %s: %s"):format(file.id, file.display_path, file.comment))
    end
    for _, item in ipairs(file.items) do
      if item.should_revert then
        table.insert(lines, "revert   " .. M.format_heading(item))
      end
      if item.comment then
        table.insert(lines, ("comment  %s: %s"):format(M.format_heading(item), item.comment))
      end
    end
  end
  return format.join_lines(lines)
end

--- Lists the reverts that were not applied, each with the edit that it conflicts with. Returns "" if there are none.
---@param review panto.Review
---@return string
function M.format_failures(review)
  local lines = {}
  for _, item in ipairs(review.items) do
    if item.failure then
      table.insert(lines, ("not reverted  %s  %s: %s"):format(item.id, M.format_label(item), item.failure))
    end
    if item.conflict_diff then
      table.insert(lines, panto.text.head(item.conflict_diff, MAX_QUOTE_BYTES))
    end
  end
  return format.join_lines(lines)
end

---@param item panto.ReviewItem
---@return string
local function format_status(item)
  if item.failure then
    return ("I tried to revert your change to %s, but could not: %s."):format(M.format_label(item), item.failure)
  end
  return ("I %s your change to %s."):format(item.should_revert and "reverted" or "kept", M.format_label(item))
end

--- Returns `text` as an indented block of at most MAX_QUOTE_BYTES of it.
---@param text string
---@return string
local function format_quote(text)
  if #text > MAX_QUOTE_BYTES then
    text = panto.text.head(text, MAX_QUOTE_BYTES) .. "\n[truncated]"
  end
  return "    " .. text:gsub("\n", "\n    ")
end

--- Returns the prompt that reports the reverts and the comments to the model.
---@param review panto.Review
---@return string
function M.format_prompt(review)
  local paragraphs = { PROMPT_INTRODUCTION }
  local quoted_byte_count = 0
  for _, file in ipairs(review.files) do
    if file.comment then
      table.insert(paragraphs, ("Comment on %s: %s"):format(file.display_path, file.comment))
    end
    for _, item in ipairs(file.items) do
      if item.should_revert or item.comment then
        local lines = { format_status(item) }
        if item.kind == "hunk" and quoted_byte_count < MAX_TOTAL_QUOTE_BYTES then
          local quote = format_quote(assert(item.hunk).text)
          quoted_byte_count = quoted_byte_count + #quote
          table.insert(lines, quote)
        end
        if item.comment then
          table.insert(lines, "Comment: " .. item.comment)
        end
        table.insert(paragraphs, table.concat(lines, "\n"))
      end
    end
  end
  return table.concat(paragraphs, "\n\n")
end

return M
