--- /undo and /redo.
local prefix = (...):match "^(.*)%."
local dialog = require(prefix .. ".dialog")
local format = require(prefix .. ".format")
local panto = require "panto"
local plans = require(prefix .. ".plan")
local projects = require(prefix .. ".project")
local records = require(prefix .. ".records")
local restore = require(prefix .. ".restore")
local retention = require(prefix .. ".retention")

local M = {}

local MAX_PROMPT_BYTES <const> = 60

---@class panto.UndoArguments
---@field is_confirmed boolean They end in `yes`.
---@field mode? "all"|"with"|"saved"
---@field numbers integer[]

---@class panto.UndoRequest
---@field command string The command line without `yes` and the selection.
---@field inverse_command string The command that takes this one back.
---@field question string
---@field success_prefix string
---@field plan panto.RestorePlan
---@field redo_entry? integer
---@field move_conversation? async fun()

--- Returns nil if `args` are invalid.
---@param args string
---@return panto.UndoArguments?
local function parse_arguments(args)
  local tokens = {}
  for token in args:gmatch "[^%s,]+" do
    table.insert(tokens, token)
  end
  local arguments = { is_confirmed = tokens[#tokens] == "yes", numbers = {} }
  if arguments.is_confirmed then
    table.remove(tokens)
  end
  arguments.mode = table.remove(tokens, 1)
  for index, token in ipairs(tokens) do
    arguments.numbers[index] = token:find "^%d+$" and math.tointeger(tonumber(token))
    if not arguments.numbers[index] then
      return nil
    end
  end
  local number_count = #arguments.numbers
  local is_valid_by_mode = { all = number_count == 0, with = number_count > 0, saved = number_count <= 1 }
  if not arguments.mode or is_valid_by_mode[arguments.mode] then
    return arguments
  end
end

---@param arguments panto.UndoArguments
---@param request panto.UndoRequest
---@return table<integer, boolean>? selection
---@return string? err
local function build_selection(arguments, request)
  local selection = {}
  if arguments.mode == "all" then
    for index in ipairs(request.plan.optional_items) do
      selection[index] = true
    end
  elseif arguments.mode == "with" then
    for _, number in ipairs(arguments.numbers) do
      if not request.plan.optional_items[number] then
        return nil, ("no kept path has the number %d; `%s` lists them"):format(number, request.command)
      end
      selection[number] = true
    end
  end
  return selection
end

--- Returns what a headless command prints when it lacks `yes`.
---@param arguments panto.UndoArguments
---@param request panto.UndoRequest
---@param selection table<integer, boolean>
---@return string
local function format_preview(arguments, request, selection)
  local command = request.command
  if arguments.mode == "all" then
    command = command .. " all"
  elseif arguments.mode == "with" then
    command = ("%s with %s"):format(command, table.concat(arguments.numbers, " "))
  end
  local hint = ("Nothing was changed. To go ahead, run `%s yes`."):format(command)
  local unselected = format.format_unselected(request.plan, selection)
  if unselected ~= "" then
    hint = ("%s To select, run `%s with N... yes` or `%s all yes`."):format(hint, request.command, request.command)
  end
  local changes = format.format_changes(request.plan, selection)
  return format.join_sections { request.question, changes, unselected, format.format_notes(request.plan), hint }
end

--- Confirms and executes `request`. It fails if a path was not restored, or if one was kept without the user having
--- chosen so in the dialog or with `with`.
---@async
---@param ctx panto.CommandContext
---@param arguments panto.UndoArguments
---@param request panto.UndoRequest
---@return string? report
---@return string? err
local function run_request(ctx, arguments, request)
  local plan = request.plan
  local selection, err = build_selection(arguments, request)
  if not selection then
    return nil, err
  elseif not arguments.is_confirmed and not ctx.ui.interactive then
    return nil, format_preview(arguments, request, selection)
  elseif not arguments.is_confirmed and not dialog.confirm_plan(ctx.ui, request.question, plan, selection) then
    return nil
  end
  local report, succeeded = restore.execute_plan(ctx, plan, {
    selection = selection,
    redo_entry = request.redo_entry,
    move_conversation = request.move_conversation,
  })
  local unselected = format.format_unselected(plan, selection)
  if unselected ~= "" and arguments.is_confirmed and arguments.mode ~= "with" then
    succeeded = false
    unselected = ("%s\nTo select, run `%s` and then `%s`."):format(unselected, request.inverse_command, request.command)
  end
  report = format.join_sections { request.success_prefix .. report, unselected, format.format_notes(plan) }
  if not succeeded then
    return nil, report
  end
  return report
end

--- Returns a function that moves the conversation to `entry_id` without triggering undo's own `branch` hook.
---@param ctx panto.CommandContext
---@param state panto.UndoState
---@param entry_id? integer
---@return async fun()
local function create_move(ctx, state, entry_id)
  return function()
    state.is_branching = true
    local _ <close> = panto.async.defer(function()
      state.is_branching = false
    end)
    ctx.agent:branch(entry_id)
  end
end

--- Lists the backups that restores in this project have made, in any session, or restores one.
---@async
---@param ctx panto.CommandContext
---@param arguments panto.UndoArguments
---@return string? report
---@return string? err
local function run_undo_saved(ctx, arguments)
  local project = projects.open_project(ctx)
  local names = {}
  local labels = {}
  for _, group in ipairs(assert(retention.list_groups(project.store))) do
    if group.backup then
      table.insert(names, group.backup)
      table.insert(labels, ("%d  %s"):format(#names, os.date("%Y-%m-%d %H:%M:%S", retention.get_time(group.id))))
    end
  end
  local number = arguments.numbers[1]
  if not names[1] then
    return nil, "no restore has saved files of this project yet"
  elseif not number and not ctx.ui.interactive then
    return format.join_lines(labels) .. "\n`/undo saved N` brings back the files as they were before that restore."
  end
  number = number or select(2, ctx.ui.select("The files as they were before the restore at", labels))
  if not number then
    return nil
  elseif not names[number] then
    return nil, ("there is no saved state %d; `/undo saved` lists them"):format(number)
  end
  return run_request(ctx, arguments, {
    command = "/undo saved " .. number,
    inverse_command = "/redo",
    question = "Bring back the files from before that restore?",
    success_prefix = "",
    plan = plans.plan_backup(project, names[number]),
    redo_entry = ctx.session.leaf,
  })
end

---@async
---@param args string
---@param ctx panto.CommandContext
---@param state panto.UndoState
---@return string? report
---@return string? err
function M.run_undo(args, ctx, state)
  local arguments = parse_arguments(args)
  if not arguments then
    return nil, "takes `yes`, optionally after `all`, `with` and numbers, or `saved` and a number"
  elseif arguments.mode == "saved" then
    return run_undo_saved(ctx, arguments)
  end
  local prompt, history = records.find_last_turn(ctx.session)
  if not prompt then
    return nil, "there is nothing to undo"
  end
  local review_history, review_parent = records.find_review(ctx.session, prompt)
  local leaf = ctx.session.leaf
  local summary = panto.text.summary(panto.message.words(prompt.message), MAX_PROMPT_BYTES)
  local report, err = run_request(ctx, arguments, {
    command = "/undo",
    inverse_command = "/redo",
    question = ('Undo "%s"?'):format(summary),
    success_prefix = ('Undid "%s"; /redo brings it back. '):format(summary),
    plan = plans.plan_steps(ctx, review_history or history),
    redo_entry = leaf,
    move_conversation = create_move(ctx, state, review_parent or prompt.parent),
  })
  if ctx.tui and ctx.session.leaf ~= leaf then
    ctx.tui.offer_prompt(prompt.message)
  end
  return report, err
end

---@async
---@param args string
---@param ctx panto.CommandContext
---@param state panto.UndoState
---@return string? report
---@return string? err
function M.run_redo(args, ctx, state)
  local arguments = parse_arguments(args)
  if not arguments or arguments.mode == "saved" then
    return nil, "takes `yes`, optionally after `all`, or `with` and numbers"
  end
  local entry_id, step = records.find_last_restore(ctx.session)
  if not entry_id then
    return nil, "there is nothing to redo; /tree reaches earlier branches, and `/undo saved` the files before a restore"
  end
  if step and not step.after then
    step.paths = {}
    for index, path in ipairs(plans.read_backup_paths(projects.open_project(ctx, step.root), step.before) or {}) do
      step.paths[index] = records.encode_path(path)
    end
  end
  return run_request(ctx, arguments, {
    command = "/redo",
    inverse_command = "/undo",
    question = "Redo?",
    success_prefix = "Redone. ",
    plan = plans.plan_steps(ctx, { steps = { step } }),
    move_conversation = create_move(ctx, state, entry_id),
  })
end

return M
