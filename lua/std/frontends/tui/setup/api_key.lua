--- Prompts for an API key without displaying it, and saves it in a file that only the user can read.
local api_key_store = require "std.services.config.api_key_store"
local paths = require "std.system.path"
local secrets = require "std.system.secrets"
local text = require "std.util.text"

local M = {}

---@async
---@param ui panto.Ui
---@param service_name string The provider or URL that the key is for.
---@return string? key Nil if the dialog was dismissed.
function M.prompt_for_key(ui, service_name)
  while true do
    local response = ui.input("Paste the API key for " .. service_name, { secret = true })
    if not response then
      return nil
    end
    local key = text.trim(response)
    if key:find "^[!-~]+$" then
      secrets.remember(key)
      return key
    end
    ui.notify("That is not a key: a key is one word of ASCII characters", "warning")
  end
end

---@param ui panto.Ui
---@param profile_name string
---@param key string
---@return true? ok
---@return string? err
function M.save_key(ui, profile_name, key)
  local ok, err = api_key_store.write_key(profile_name, key)
  if ok then
    local display_path = paths.display(assert(api_key_store.get_key_path(profile_name)))
    ui.notify(("Saved the key in %s, which only you can read"):format(display_path))
  end
  return ok, err
end

return M
