--- /copy and /login.
local lazy_require = require "std.util.lazy_require"
local messages = require "std.services.message"
local text = require "std.util.text"

local model_commands = lazy_require "std.workspace.commands.models"
local setup = lazy_require "std.frontends.tui.setup"

local M = {}

---@async
---@param ctx panto.TuiContext
---@return nil
---@return string? err
function M.copy_last_reply(ctx)
  local history = ctx.session.view.messages
  for index = #history, 1, -1 do
    local reply_text = history[index].role == "assistant" and messages.text(history[index]) or ""
    if not text.is_blank(reply_text) then
      -- The text is sanitized, because the clipboard may be pasted into a terminal.
      ctx.tui.copy(text.inert(reply_text))
      ctx.ui.notify(("Copied the last answer (%s)"):format(text.format_byte_size(#reply_text)))
      return nil
    end
  end
  return nil, "there is no answer to copy yet"
end

--- Runs the setup guide, and switches to the provider that it set up.
---@async
---@param tui panto.Tui
---@param provider_name string Empty to let the user choose.
---@return nil
---@return string? err
function M.set_up_provider(tui, provider_name)
  local conversation = tui.view:get_conversation()
  local model_ref, err =
    setup.run_guide(tui, "How will you reach a model?", provider_name ~= "" and provider_name or nil)
  if model_ref and model_ref:match "^[^:]*" ~= conversation.agent.model.provider.name then
    return model_commands.switch_model(conversation, model_ref)
  end
  return nil, err
end

return M
