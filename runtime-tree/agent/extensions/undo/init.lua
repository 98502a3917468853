--- `std.undo`: records which file changes the agent made, and reverts or reapplies exactly those.
local prefix = ...
local panto = require "panto"
local Recorder = panto.lazy_require(prefix .. ".recorder")
local branch_hook = panto.lazy_require(prefix .. ".branch_hook")
local call_access = panto.lazy_require(prefix .. ".access")
local changes = panto.lazy_require(prefix .. ".changes")
local commands = panto.lazy_require(prefix .. ".commands")
local diff = panto.lazy_require(prefix .. ".diff")

-- Longer than the timeout of a snapshot.
local HOOK_OPTIONS <const> = { timeout_ms = 600000 }

---@class panto.UndoState
---@field recorder? panto.UndoRecorder Created on first use.
---@field is_branching? boolean True while /undo or /redo moves the conversation, so that the `branch` hook ignores it.

---@param state panto.UndoState
---@return panto.UndoRecorder
local function get_recorder(state)
  if not state.recorder then
    state.recorder = Recorder.new()
  end
  return state.recorder
end

---@param state panto.UndoState
local function register_hooks(state)
  panto.ext.on("turn_start", function(_, ctx)
    if state.recorder or ctx.ui.interactive or ctx.session:get "std.undo" then
      get_recorder(state):start_turn(ctx)
    end
  end, HOOK_OPTIONS)
  panto.ext.on("tool_start", function(event, ctx)
    local access = call_access.classify_call(event, ctx.cwd)
    if access then
      get_recorder(state):start_call(event.id, access, ctx)
    end
  end, HOOK_OPTIONS)
  panto.ext.on("tool_end", function(event, ctx)
    if state.recorder then
      state.recorder:end_call(event.id, ctx)
    end
  end, HOOK_OPTIONS)
  panto.ext.on("turn_end", function(_, ctx)
    if state.recorder then
      state.recorder:end_turn(ctx)
    end
  end, HOOK_OPTIONS)
  panto.ext.on("branch", function(event, ctx)
    if ctx.ui.interactive and not state.is_branching and not ctx.agent.parent then
      branch_hook.prompt_for_restore(event, ctx)
    end
  end, HOOK_OPTIONS)
end

---@param state panto.UndoState
local function register_commands(state)
  panto.ext.register_command {
    name = "undo",
    arguments = "[all | with N... | saved [N]] [yes]",
    description = "Revert the last turn and its file changes",
    handler = function(args, ctx)
      return commands.run_undo(args, ctx, state)
    end,
  }
  panto.ext.register_command {
    name = "redo",
    arguments = "[all | with N...] [yes]",
    description = "Reapply what /undo reverted",
    handler = function(args, ctx)
      return commands.run_redo(args, ctx, state)
    end,
  }
  panto.ext.register_command {
    name = "diff",
    arguments = "[turn]",
    description = "Show the agent's changes in this session, or in the last turn",
    handler = function(args, ctx)
      return diff.run_diff(args, ctx)
    end,
  }
end

--- Registers /changes unless the user has a command of that name; among fallbacks, the last registration would win.
local function register_changes_command()
  for _, command in ipairs(panto.ext.commands()) do
    if command.name == "changes" then
      return
    end
  end
  panto.ext.register_command {
    name = "changes",
    arguments = "[turn] [revert N...] [comment N TEXT]",
    description = "Keep, revert or comment on each of the agent's changes",
    fallback = true,
    handler = function(args, ctx)
      return changes.run_changes(args, ctx)
    end,
  }
end

return {
  name = "std.undo",
  activate = function()
    local state = {}
    register_hooks(state)
    register_commands(state)
    register_changes_command()
  end,
}
