--- Applies a sequence of edits to a file that someone else may have changed too.
local edits = require((...):match "^(.*)%." .. ".edits")

local M = {}

--- Returns `state` with the change from `base` to `target` applied, or nil on a conflict.
---@async
---@param store panto.SnapshotStore
---@param base? panto.FileState
---@param state? panto.FileState
---@param target? panto.FileState
---@return panto.FileState?
local function merge_states(store, base, state, target)
  if not (base and state and target and base.kind == "file" and state.kind == "file" and target.kind == "file") then
    return nil
  end
  local merged = { kind = "file", mode = state.mode, id = state.id }
  if state.mode == base.mode then
    merged.mode = target.mode
  end
  if state.id == base.id then
    merged.id = target.id
  elseif target.id ~= base.id and target.id ~= state.id then
    merged.id = store:merge(base, state, target)
  end
  return merged.id and merged
end

--- Applies `transitions` to `state`, skipping those of unknown origin and stopping at the first conflict.
---@async
---@param store panto.SnapshotStore
---@param state? panto.FileState
---@param transitions panto.UndoEdit[]
---@param force? boolean Applies those of unknown origin too, and resolves a conflict in favor of the transition.
---@return panto.FileState? state
---@return "unknown"|"conflict"|nil cause Why a transition was not applied.
function M.apply_transitions(store, state, transitions, force)
  local cause
  for _, transition in ipairs(transitions) do
    if edits.is_same_state(state, transition.new) then
      state = transition.new
    elseif transition.is_unknown and not force then
      cause = "unknown"
    elseif edits.is_same_state(state, transition.old) then
      state = transition.new
    else
      local merged = merge_states(store, transition.old, state, transition.new)
      if not merged and not force then
        return state, cause or "conflict"
      end
      state = merged or transition.new
    end
  end
  return state, cause
end

return M
