-- Runs panto in a real tmux, on a private socket, under a shell with job control.
--
--   local term <close> = tmux.start(test_home, { "--theme", "Panto", width = 80, height = 24, env = { NO_COLOR = "1" } })
--   term:send_line "a prompt"         -- types it and presses Enter
--   term:wait_for "the answer"        -- plain text, anywhere on the screen or in the scrollback
--   term:press_keys("Down", "Enter")  -- tmux's key names
--   assert.equal(0, term:quit())
--
-- `start` returns once the header is displayed. `ready` is other text to wait for, or false not to wait. `before` is
-- shell text that precedes the command. A dialog that opens over a draft accepts input once it displays "to choose".
local process = require "std.system.process"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"
local text = require "std.util.text"

local M = {}

local TmuxSession = {}
TmuxSession.__index = TmuxSession

local session_count = 0

function TmuxSession:run_tmux(...)
  return self:run_tmux_with_options({}, ...)
end

function TmuxSession:run_tmux_with_options(options, ...)
  local command = tables.merge(options, { "tmux", "-u", "-f", "/dev/null", "-S", self.socket, ... })
  local result = self.test_home:run_program(command)
  assert(result.code == 0, result.stderr)
  return result.stdout
end

function TmuxSession:press_keys(...)
  self:run_tmux("send-keys", ...)
end

-- Sends exactly `bytes`, in one write.
function TmuxSession:send_bytes(bytes)
  self:run_tmux_with_options(
    { input = bytes },
    "load-buffer",
    "-b",
    "keys",
    "-",
    ";",
    "paste-buffer",
    "-dr",
    "-b",
    "keys"
  )
end

function TmuxSession:send_line(line)
  self:send_bytes(line .. "\r")
end

function TmuxSession:paste_text(content)
  self:send_bytes("\27[200~" .. content .. "\27[201~")
end

-- Returns once the pseudoterminal has the new size. tmux delays that when resizes follow each other quickly.
function TmuxSession:resize_window(width, height)
  height = height or self:get_variable "pane_height"
  self:run_tmux("resize-window", "-x", tostring(width), "-y", tostring(height))
  self:wait_until(function()
    local result = self.test_home:run_program { "stty", "size", "-F", self:get_variable "pane_tty" }
    return result.stdout == ("%s %d\n"):format(height, width)
  end, "the new size")
end

-- Returns one of tmux's format variables, such as `cursor_flag`.
function TmuxSession:get_variable(name)
  return text.trim(self:run_tmux("display-message", "-p", "#{" .. name .. "}"))
end

-- Returns the visible rows. The arguments are more flags of capture-pane, such as "-e" for colors.
function TmuxSession:capture_screen(...)
  return self:run_tmux("capture-pane", "-p", ...)
end

-- Returns the scrollback and the visible rows.
function TmuxSession:capture_text(...)
  return self:capture_screen("-S", "-", ...)
end

function TmuxSession:count_matches(substring)
  return text.count(self:capture_text(), substring)
end

-- Waits until `predicate` returns a truthy value, and returns it. A timeout error includes the screen.
function TmuxSession:wait_until(predicate, description)
  local ok, result = pcall(test_homes.wait_until, predicate, description)
  if not ok then
    error(("%s, on:\n%s"):format(result, self:capture_text()), 2)
  end
  return result
end

function TmuxSession:wait_for(substring, min_count)
  return self:wait_until(function()
    local captured_text = self:capture_text()
    return text.count(captured_text, substring) >= (min_count or 1) and captured_text
  end, ("%q"):format(substring))
end

function TmuxSession:wait_until_gone(substring)
  self:wait_until(function()
    return not self:capture_screen():find(substring, 1, true)
  end, ("%q to disappear"):format(substring))
end

-- Waits until no turn or command is running. The cursor is hidden while one is.
function TmuxSession:wait_until_idle()
  self:wait_until(function()
    return self:get_variable "cursor_flag" == "1" and not self:capture_screen():find("to interrupt", 1, true)
  end, "panto to be idle")
end

-- Returns everything that was written to the terminal, including escape sequences.
function TmuxSession:get_output()
  return self.test_home:read(self.log) or ""
end

function TmuxSession:get_pid()
  return math.tointeger(tonumber(self.test_home:read(self.log .. ".pid")))
end

-- Waits for panto to exit, and returns its exit status.
function TmuxSession:wait_for_exit()
  local status = self:wait_until(function()
    return self:capture_text():match "%[exit (%d+)%]"
  end, "panto to exit")
  return math.tointeger(tonumber(status))
end

function TmuxSession:quit()
  self:send_bytes "\21/quit\r"
  return self:wait_for_exit()
end

function TmuxSession:close()
  process.run(self.test_home:build_spawn_options { "tmux", "-S", self.socket, "kill-server" })
end
TmuxSession.__close = TmuxSession.close

local function build_shell_command(pid_file, options)
  local args = { "sh", "-c", 'echo $$ > "$0"; exec "$@"', pid_file, "env", "-u", "TMUX" }
  for name, value in pairs(tables.merge({ TERM = "tmux-256color" }, options.env)) do
    table.insert(args, name .. "=" .. value)
  end
  table.insert(args, test_homes.binary)
  tables.extend(args, options)
  return (options.before or "") .. table.concat(tables.map(args, text.shell_quote), " ")
end

function M.start(test_home, options)
  options = options or {}
  session_count = session_count + 1
  local socket = ("%s/tmux-%d"):format(test_home.root, session_count)
  local term = setmetatable({ test_home = test_home, socket = socket, log = socket .. ".log" }, TmuxSession)
  local command = build_shell_command(term.log .. ".pid", options)
  local rc_file = test_home:write(
    socket .. ".rc",
    ("unset HISTFILE\nPS1='shell$ '\nrun() { clear; %s; echo \"[exit $?]\"; }\n"):format(command)
  )
  -- stylua: ignore
  term:run_tmux(
    "set-option", "-g", "history-limit", "20000", ";", "set-option", "-g", "status", "off", ";",
    "new-session", "-d", "-x", tostring(options.width or 100), "-y", tostring(options.height or 30),
    "bash", "--noprofile", "--rcfile", rc_file, ";",
    "pipe-pane", "cat > " .. text.shell_quote(term.log)
  )
  term:wait_for "shell$"
  term:send_line "run"
  if options.ready ~= false then
    term:wait_for(options.ready or "◆ panto")
  end
  return term
end

return M
