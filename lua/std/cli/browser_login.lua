--- Shows a browser login on the command line, and reads a pasted redirect URL from stdin.
local async = require "std.system.async"
local browser_prompt = require "std.services.auth.browser_prompt"
local console = require "std.cli.console"
local stream = require "std.system.stream"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

---@return panto.Stream?
local function open_input()
  local kind = uv.guess_handle(0)
  if kind == "pipe" then
    return stream.open_descriptor(0)
  end
  local terminal = kind == "tty" and uv.new_tty(0, true)
  return terminal and stream.wrap_handle(terminal) or nil
end

---@async
---@param submit_redirect fun(pasted_url: string): boolean
local function read_pasted_urls(submit_redirect)
  local input <close> = open_input()
  while input do
    local line = input:read_line()
    if not line or submit_redirect(text.trim(line)) then
      return
    elseif not text.is_blank(line) then
      console.print_warning(browser_prompt.MISMATCH_MESSAGE)
    end
  end
end

---@param prints_json? boolean
---@return panto.BrowserPromptHandler
function M.create_prompt_handler(prints_json)
  ---@async
  return function(url, submit_redirect)
    if prints_json then
      console.print_json { authorization_url = url }
    else
      console.print_line(("Open this URL to log in:\n\n%s\n\n%s"):format(url, browser_prompt.REMOTE_HINT))
    end
    io.stdout:flush()
    browser_prompt.open_browser(url)
    read_pasted_urls(submit_redirect)
    -- The end of the input does not abandon the login, since the redirect can still reach the listener.
    async.wait(function() end)
  end
end

return M
