--- Opens the browser for a login, and shows the login in dialogs.
local async = require "std.system.async"
local process = require "std.system.process"
local text = require "std.util.text"
local uv = require "luv"

local M = {}

local PASTE_CHOICE <const> = "Paste the final URL"
local COPY_CHOICE <const> = "Copy the login URL"

M.REMOTE_HINT =
  "If the browser is on another machine, it ends on a page that fails to load.\nPaste that page's URL here."
M.MISMATCH_MESSAGE = "That is not the final URL of this login. Copy the complete URL from the browser's address bar."

--- Returns nil without a graphical session, where `xdg-open` would start a text browser that nobody can see.
---@return string?
function M.find_browser()
  local browser = os.getenv "BROWSER"
  if browser then
    return browser ~= "" and browser or nil
  elseif uv.os_uname().sysname == "Darwin" then
    return "open"
  elseif os.getenv "DISPLAY" or os.getenv "WAYLAND_DISPLAY" then
    return "xdg-open"
  end
  return nil
end

---@param url string
---@return boolean is_started
function M.open_browser(url)
  local browser = M.find_browser()
  return browser ~= nil and process.spawn { browser, url, detached = true } ~= nil
end

---@param ui panto.Ui
---@param service_name string
---@param copy_text? async fun(text: string) Writes to the clipboard.
---@return panto.BrowserPromptHandler
function M.create_dialog_handler(ui, service_name, copy_text)
  local choices = { PASTE_CHOICE, "Cancel" }
  if copy_text then
    table.insert(choices, 1, COPY_CHOICE)
  end
  ---@async
  return function(url, submit_redirect)
    M.open_browser(url)
    local body = { { text = ("Open this URL:\n%s\n\n%s"):format(url, M.REMOTE_HINT), role = "text" } }
    while true do
      local choice = ui.select("Waiting for you to log in to " .. service_name, choices, { body = body })
      if copy_text and choice == COPY_CHOICE then
        copy_text(url)
      elseif choice ~= PASTE_CHOICE then
        return
      else
        local pasted_url = ui.input("Paste the URL from the browser's address bar", { secret = true })
        if pasted_url and submit_redirect(text.trim(pasted_url)) then
          async.wait(function() end)
        elseif pasted_url then
          ui.notify(M.MISMATCH_MESSAGE, "warning")
        end
      end
    end
  end
end

return M
