--- `ctx.tui`: the functions that command and key handlers have only in the terminal interface.
local lazy_require = require "std.util.lazy_require"
local messages = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"

local command_output = lazy_require "std.frontends.tui.components.transcript.command_output"
local process = lazy_require "std.system.process"
local viewer = lazy_require "std.frontends.tui.viewer"

local M = {}

local CLIPBOARD_TIMEOUT_MS <const> = 2000
--- Each command runs if its environment variable is set.
local CLIPBOARD_COMMANDS <const> = {
  { variable = "TMUX", command = { "tmux", "load-buffer", "-w", "-" } },
  { variable = "WAYLAND_DISPLAY", command = { "wl-copy" } },
  { variable = "DISPLAY", command = { "xclip", "-selection", "clipboard" } },
  { variable = "TERM_PROGRAM", command = { "pbcopy" } },
}

---@param tui panto.Tui
---@return panto.TuiApi
function M.create_api(tui)
  ---@class panto.TuiApi
  local api = {}

  --- Appends text, or a list of the parts that tool views use, to the transcript. The model does not see it.
  ---@param content string|panto.ViewPart[]
  function api.show(content)
    command_output.append_content(tui.view.transcript, content)
  end

  --- Appends a heading and two aligned columns to the transcript.
  ---@param title string
  ---@param rows [string, string][] Each row is a label and a value.
  function api.show_table(title, rows)
    command_output.append_table(tui.view.transcript, title, rows)
  end

  --- Shows the parts that tool views use in the full-screen viewer, and returns when the user closes it.
  ---@async
  ---@param title string
  ---@param parts panto.ViewPart[] A text part with `is_heading = true` starts a section.
  function api.open_viewer(title, parts)
    viewer.show_parts(tui.extensions.ui, tostring(title), parts)
  end

  --- Returns the draft, with its folded pastes expanded.
  ---@return string draft
  function api.draft()
    return tui.view.editor:get_draft()
  end

  --- Replaces the draft.
  ---@param draft string
  function api.set_draft(draft)
    tui.view.editor:set_draft(draft)
  end

  --- Inserts the prompt of a user message before the draft. While the prompt is the whole draft and is unedited, typing
  --- `/` replaces it.
  ---@param message panto.Message
  function api.offer_prompt(message)
    tui.view.editor:offer_prompt(messages.words(message))
  end

  --- Returns the name of the active theme, after switching to the theme `name` if that is given.
  ---@param name? string
  ---@return string? active_name
  ---@return string? err
  function api.theme(name)
    if name then
      local theme, err = tui.theme_state:select_theme(name)
      if not theme then
        return nil, err
      end
      tui.screen:request_frame()
    end
    return tui.theme_state.theme.name
  end

  --- Copies text to the clipboard, both with OSC 52, which works over SSH, and with the desktop's clipboard program.
  ---@async
  ---@param content string
  function api.copy(content)
    tui.terminal:write(("\27]52;c;%s\a"):format(text.base64(content)))
    local options = { input = content, stdout = "null", stderr = "null", timeout_ms = CLIPBOARD_TIMEOUT_MS }
    for _, clipboard in ipairs(CLIPBOARD_COMMANDS) do
      if os.getenv(clipboard.variable) then
        process.run(tables.merge(clipboard.command, options))
      end
    end
  end

  --- Returns the keys that `/help` lists.
  ---@return { keys: string, description: string }[] entries
  function api.keys()
    return tui.keymap:list_help_entries()
  end

  --- Reloads the configuration, the prompt files and the extensions, as `/reload` does.
  ---@async
  ---@return true? ok
  ---@return string? err
  function api.reload()
    return tui.view:get_conversation():reload()
  end

  --- Exits panto, as `/quit` does.
  function api.quit()
    tui:request_exit(0)
  end

  return api
end

return M
