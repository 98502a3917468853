--- The dialogs of /changes. They record decisions in the review, and change no file.
local prefix = (...):match "^(.*)%."
local hunks = require(prefix .. ".hunks")
local panto = require "panto"
local review_format = require(prefix .. ".review_format")

local M = {}

-- The first choice must be harmless, because an editor may select it without asking.
local KEEP <const> = "Keep"
local REVERT <const> = "Revert"
local COMMENT <const> = "Comment"
local KEEP_FILE <const> = "Keep the whole file"
local REVERT_FILE <const> = "Revert the whole file"
local COMMENT_FILE <const> = "Comment on the file"
local BACK <const> = "Back"
local FINISH <const> = "Finish"
local APPLY <const> = "Apply and tell the model"
local DISCARD <const> = "Discard the review"

---@param ctx panto.CommandContext
---@param item panto.ReviewItem
---@return panto.ViewPart[]
local function build_body(ctx, item)
  local body = {}
  local diff = item.hunk and ctx.tui and hunks.build_diff(item.hunk)
  if diff and diff.old ~= diff.new then
    diff.path = item.file.display_path
    table.insert(body, { diff = diff })
  elseif item.hunk then
    -- An editor's form shows only the new side of a `diff` part.
    table.insert(body, { code = item.hunk.text, language = "diff" })
  end
  if item.comment then
    table.insert(body, { text = "Comment: " .. item.comment, role = "accent" })
  end
  if item.file.comment then
    table.insert(body, { text = "Comment on the file: " .. item.file.comment, role = "accent" })
  end
  return body
end

---@param item panto.ReviewItem
---@param index integer
---@return string[]
local function build_choices(item, index)
  local choices = { KEEP, REVERT, COMMENT }
  if item.file.items[2] then
    choices = { KEEP, REVERT, COMMENT, KEEP_FILE, REVERT_FILE, COMMENT_FILE }
  end
  if index > 1 then
    table.insert(choices, BACK)
  end
  table.insert(choices, FINISH)
  return choices
end

--- An empty text removes the comment.
---@async
---@param ui panto.Ui
---@param target panto.ReviewItem|panto.ReviewFile
---@param label string
local function edit_comment(ui, target, label)
  local comment = ui.input("Comment on " .. label, { default = target.comment, multiline = true })
  if comment and panto.text.is_blank(comment) then
    target.comment = nil
  elseif comment then
    target.comment = panto.text.trim(comment)
  end
end

--- Shows the item at `index`, and returns the index to show next; nil if the user finished or dismissed the dialog.
---@async
---@param ctx panto.CommandContext
---@param review panto.Review
---@param index integer
---@return integer?
local function review_item(ctx, review, index)
  local item = review.items[index]
  local title = ("Change %d of %d: %s"):format(index, #review.items, review_format.format_heading(item))
  local options = { body = build_body(ctx, item), default = item.should_revert and 2 or 1 }
  local choice = ctx.ui.select(title, build_choices(item, index), options)
  if choice == KEEP or choice == REVERT then
    item.should_revert = choice == REVERT
    return index + 1
  elseif choice == KEEP_FILE or choice == REVERT_FILE then
    for _, file_item in ipairs(item.file.items) do
      file_item.should_revert = choice == REVERT_FILE
    end
    while review.items[index] and review.items[index].file == item.file do
      index = index + 1
    end
    return index
  elseif choice == COMMENT then
    edit_comment(ctx.ui, item, review_format.format_label(item))
    return index
  elseif choice == COMMENT_FILE then
    edit_comment(ctx.ui, item.file, item.file.display_path)
    return index
  elseif choice == BACK then
    return index - 1
  end
end

--- Shows each item, and then the decisions if there are any. Returns false if the user discarded them.
---@async
---@param ctx panto.CommandContext
---@param review panto.Review It has at least one item.
---@return boolean
function M.collect_decisions(ctx, review)
  local index = 1
  while true do
    local next_index = review_item(ctx, review, index)
    if next_index and review.items[next_index] then
      index = next_index
    elseif not review:has_decisions() then
      return true
    else
      local body = { { text = review_format.format_decisions(review), role = "text" } }
      local choice = ctx.ui.select("Apply this review?", { APPLY, BACK, DISCARD }, { body = body })
      if choice ~= BACK then
        return choice == APPLY
      end
    end
  end
end

return M
