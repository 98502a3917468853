--- Resolves `[auth.<name>]` blocks.
local lazy_require = require "std.util.lazy_require"
local secrets = require "std.system.secrets"
local text = require "std.util.text"
local vendor_variables = require "std.services.config.vendor_variables"
local api_key_store = lazy_require "std.services.config.api_key_store"
local oauth_profiles = lazy_require "std.services.config.oauth_profiles"

local M = {}

--- Returns the value of `${name}`: an environment variable, or another field of `block`.
---@param block table
---@param name string
---@param variables string[] Receives the name of the environment variable.
---@return string
local function resolve_reference(block, name, variables)
  local variable = name:match "^env:(.*)"
  if variable then
    table.insert(variables, variable)
    return os.getenv(variable) or ""
  end
  return type(block[name]) == "string" and block[name] or ""
end

--- Returns `block[field]` with its `${...}` references replaced, or nil if the result is blank.
---@param block table
---@param field string
---@param variables string[] Receives the names of the environment variables that were read.
---@return string?
local function expand_field(block, field, variables)
  local template = block[field] or ""
  local fragments = {}
  local offset = 1
  while true do
    local start_index = template:find("${", offset, true)
    local end_index = start_index and template:find("}", start_index, true)
    if not end_index then
      break
    end
    table.insert(fragments, template:sub(offset, start_index - 1))
    table.insert(fragments, resolve_reference(block, template:sub(start_index + 2, end_index - 1), variables))
    offset = end_index + 1
  end
  -- A key that was pasted, or read from a file, often ends with a newline.
  local value = text.trim(table.concat(fragments) .. template:sub(offset))
  return value ~= "" and value or nil
end

---@param profile panto.AuthSession
---@param block table
local function fill_api_key(profile, block)
  profile.key_header = block.key_header and block.key_header:lower()
  if block.key_command then
    profile.key_command = block.key_command
    return
  end
  profile.key = expand_field(block, "key", profile.variables)
  vendor_variables.apply_auth_token(profile)
  if not profile.key then
    profile.key = api_key_store.read_key(profile.name)
    profile.saved = profile.key and true
  end
  secrets.remember(profile.key)
end

---@param block table
---@return panto.AuthType?
local function get_auth_type(block)
  if block.type then
    return block.type
  elseif block.client_id then
    return "oauth_device"
  end
  return (block.key or block.key_command) and "api_key"
end

---@param name string
---@param block table
---@return panto.AuthSession? profile
---@return panto.BlockError? err
function M.resolve_profile(name, block)
  local auth_type = get_auth_type(block)
  if not auth_type then
    return nil, { message = "needs `key` or `key_command` (an API key) or `client_id` (an OAuth device login)" }
  end
  ---@type panto.AuthSession
  local profile = { name = name, type = auth_type, variables = {} }
  if auth_type == "api_key" then
    fill_api_key(profile, block)
    return profile
  end
  local err = oauth_profiles.fill_oauth(profile, block, expand_field)
  if err then
    return nil, err
  end
  return profile
end

--- Returns the reason that an API key profile has no key, with a hint.
---@param profile panto.AuthSession
---@return string
function M.describe_missing_key(profile)
  if profile.variables[1] then
    return ("%s is empty or not set; export it"):format(table.concat(profile.variables, " or "))
  end
  return ("the key of [auth.%s] is empty; set it"):format(profile.name)
end

return M
