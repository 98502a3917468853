--- /changes: keeps, reverts or comments on each of the agent's changes, and reports the result to the model.
local prefix = (...):match "^(.*)%."
local format = require(prefix .. ".format")
local panto = require "panto"
local records = require(prefix .. ".records")
local review_dialog = require(prefix .. ".review_dialog")
local review_format = require(prefix .. ".review_format")
local review_revert = require(prefix .. ".review_revert")
local reviews = require(prefix .. ".review")

local M = {}

local USAGE <const> = "takes `[turn] [revert N...] [comment N TEXT]`, where N is a number such as 2 or 2.1"

---@class panto.ChangesArguments
---@field scope "turn"|"session"
---@field revert_ids string[]
---@field comments { id: string, text: string }[]

--- Returns nil if `args` are invalid. A comment ends at the next line that starts with `comment N`.
---@param args string
---@return panto.ChangesArguments?
local function parse_arguments(args)
  local arguments = { scope = "session", revert_ids = {}, comments = {} }
  local comment_offset = args:find "%f[%w]comment%f[%W]" or #args + 1
  for token in args:sub(1, comment_offset - 1):gmatch "[^%s,]+" do
    table.insert(arguments.revert_ids, token)
  end
  if arguments.revert_ids[1] == "turn" then
    arguments.scope = table.remove(arguments.revert_ids, 1)
  end
  local verb = table.remove(arguments.revert_ids, 1)
  if verb and not (verb == "revert" and arguments.revert_ids[1]) then
    return nil
  end
  while comment_offset <= #args do
    local end_offset = args:find("\ncomment +%d", comment_offset) or #args
    local id, text = panto.text.trim(args:sub(comment_offset, end_offset)):match "^comment%s+([%d.]+)%s+(.+)$"
    if not id then
      return nil
    end
    table.insert(arguments.comments, { id = id, text = text })
    comment_offset = end_offset + 1
  end
  return arguments
end

--- Records the decisions of `arguments` in `review`. Returns the first id that names no change, if there is one.
---@param review panto.Review
---@param arguments panto.ChangesArguments
---@return string? unknown_id
local function record_decisions(review, arguments)
  for _, id in ipairs(arguments.revert_ids) do
    local target, items = review:find_target(id)
    if not target then
      return id
    end
    for _, item in ipairs(items) do
      item.should_revert = true
    end
  end
  for _, comment in ipairs(arguments.comments) do
    local target = review:find_target(comment.id)
    if not target then
      return comment.id
    end
    target.comment = format.join_sections { target.comment or "", comment.text }
  end
end

--- Reverts the selected items, and sends the prompt.
---@async
---@param ctx panto.CommandContext
---@param review panto.Review
---@param fails_on_conflict boolean A conflict cancels all reverts and comments.
---@return string? report
---@return string? err
local function apply_decisions(ctx, review, fails_on_conflict)
  local plan = review_revert.plan_reverts(review)
  local conflicts = review_format.format_failures(review)
  if fails_on_conflict and conflicts ~= "" then
    return nil, conflicts .. "\nNothing was changed or sent. Run the command again without those numbers."
  end
  review_revert.apply_reverts(ctx, review, plan)
  local reverted_count = 0
  local has_comments = false
  for _, item in ipairs(review.items) do
    if item.should_revert and not item.failure then
      reverted_count = reverted_count + 1
    end
    has_comments = has_comments or (item.comment or item.file.comment) ~= nil
  end
  local failures = review_format.format_failures(review)
  if reverted_count == 0 and not has_comments then
    return nil, failures
  elseif failures ~= "" then
    ctx.ui.notify(failures, "warning")
  end
  if reverted_count > 0 then
    ctx.ui.notify(
      ("Reverted %s; /undo takes the review back."):format(panto.text.format_count(reverted_count, "change"))
    )
  end
  ctx.send(review_format.format_prompt(review))
end

---@async
---@param args string
---@param ctx panto.CommandContext
---@return string? output
---@return string? err
function M.run_changes(args, ctx)
  local arguments = parse_arguments(args)
  if not arguments then
    return nil, USAGE
  end
  local command = "/changes"
  local history
  if arguments.scope == "turn" then
    command = "/changes turn"
    history = select(2, records.find_last_turn(ctx.session))
  else
    history = records.read_history(ctx.session, ctx.session:path(), 1)
  end
  local review = reviews.create_review(ctx, history)
  if review.notes ~= "" then
    ctx.ui.notify(review.notes, "warning")
  end
  local unknown_id = record_decisions(review, arguments)
  if unknown_id then
    return nil, ("no change has the number %s; `%s` shows the numbers"):format(unknown_id, command)
  elseif review:has_decisions() then
    return apply_decisions(ctx, review, true)
  elseif not review.items[1] then
    return ("There is no change to review in this %s."):format(arguments.scope)
  elseif not ctx.ui.interactive then
    local hint = ("To act on these, run `%s [revert N...] [comment N TEXT]`."):format(command)
    return format.join_sections { review_format.format_listing(review), hint }
  elseif not review_dialog.collect_decisions(ctx, review) then
    return "Discarded the review; no file changed."
  elseif not review:has_decisions() then
    return "Kept every change."
  end
  return apply_decisions(ctx, review, false)
end

return M
