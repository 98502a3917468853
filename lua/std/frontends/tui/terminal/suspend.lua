--- Releases the terminal to another program: the shell after Ctrl+Z, or the user's editor.
local async = require "std.system.async"
local fs = require "std.system.fs"
local process = require "std.system.process"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local COMMAND_NOT_FOUND_STATUS <const> = 127

--- Leaves raw mode, and returns a value for a `<close>` variable that enters it again.
---@async
---@param terminal panto.Terminal
---@param screen panto.Screen
---@return table
local function release_terminal(terminal, screen)
  screen:erase_live_region()
  terminal:leave_raw_mode()
  return async.defer(function()
    terminal:enter_raw_mode()
    screen:invalidate_live_region()
  end)
end

---@async
---@param terminal panto.Terminal
---@param screen panto.Screen
function M.suspend_process(terminal, screen)
  if not terminal.is_active then
    return
  end
  local _ <close> = release_terminal(terminal, screen)
  -- Stops the process group, so that the shell also regains the terminal from a pipeline or a wrapper script.
  uv.kill(0, "sigtstp")
end

---@return string
local function get_default_editor()
  for _, variable in ipairs { "VISUAL", "EDITOR" } do
    local command = os.getenv(variable) or ""
    if not text.is_blank(command) then
      return command
    end
  end
  return "vi"
end

--- Opens `draft` in the user's editor and returns the saved text. Returns nil with no error if the terminal is
--- already released.
---@async
---@param terminal panto.Terminal
---@param screen panto.Screen
---@param draft string
---@param configured_command? string `[tui].editor`
---@return string? edited_text
---@return string? err
function M.run_external_editor(terminal, screen, draft, configured_command)
  if not terminal.is_active then
    return nil
  end
  local command = configured_command or get_default_editor()
  local directory, directory_error = fs.temporary_folder "panto"
  if not directory then
    return nil, "cannot create a temporary directory: " .. tostring(directory_error)
  end
  local _cleanup <close> = async.defer(function()
    fs.remove(directory)
  end)
  local path = directory .. "/prompt.md"
  local is_written, write_error = fs.write(path, draft == "" and "" or draft .. "\n")
  if not is_written then
    return nil, write_error
  end

  local _release <close> = release_terminal(terminal, screen)
  local stdin = terminal:open_child_stdin()
  local result, spawn_error = process.run {
    "sh",
    "-c",
    command .. ' "$1"',
    "sh",
    path,
    foreground = true,
    stdin = stdin,
    stdout = "inherit",
    stderr = "inherit",
  }
  uv.fs_close(stdin)
  if not result or result.code ~= 0 then
    local cause = spawn_error or "failed"
    if result and result.code == COMMAND_NOT_FOUND_STATUS then
      cause = "was not found; set `editor` under [tui]"
    end
    return nil, ("the editor (%s) %s; the draft is unchanged"):format(command, cause)
  end
  local edited_text, read_error = fs.read_text(path)
  if not edited_text then
    return nil, read_error
  end
  return (edited_text:gsub("\n$", ""))
end

return M
