--- Stores OAuth tokens in `<data>/auth/<name>.json`, which only the user can read.
local api_key_store = require "std.services.config.api_key_store"
local directories = require "std.system.directories"
local fs = require "std.system.fs"
local json = require "std.json"
local record_store = require "std.system.record_store"
local secrets = require "std.system.secrets"
local text = require "std.util.text"

local M = {}

local VERSION <const> = 1
local PROBE_BYTES <const> = 64 << 10

---@class panto.ExchangedToken
---@field token string
---@field expires_at? integer
---@field base_url? string

--- Times are Unix seconds. A token without `expires_at` does not expire.
---@class panto.StoredTokens
---@field access_token string
---@field refresh_token? string
---@field expires_at? integer
---@field account_id? string
---@field exchange? panto.ExchangedToken
---@field client? panto.OAuthClient Of a browser login.
---@field scope? string The scopes that a browser login requested.

---@param profile_name string
---@return string
function M.get_path(profile_name)
  return ("%s/auth/%s.json"):format(directories.get_data_directory(), profile_name)
end

---@param profile panto.AuthSession
---@return string
function M.get_login_hint(profile)
  return profile.login_hint or ("run `panto auth login %s`"):format(text.shell_quote(profile.name))
end

---@param record any
---@param token_field string
---@return boolean
local function is_valid_record(record, token_field)
  if not json.is_object(record) then
    return false
  end
  return type(record[token_field]) == "string" and type(record.expires_at or 0) == "number"
end

---@param client any
---@return boolean
local function is_valid_client(client)
  return is_valid_record(client, "client_id") and type(client.token_url) == "string"
end

--- Returns the stored tokens, and registers them for redaction.
---@param profile panto.AuthSession
---@return panto.StoredTokens? tokens
---@return string? err
function M.read_tokens(profile)
  local path = M.get_path(profile.name)
  local hint = M.get_login_hint(profile)
  local content, err, code = fs.read_text(path)
  if code == "ENOENT" then
    return nil, ("not logged in to %s; %s"):format(profile.display_name or profile.name, hint)
  elseif not content then
    return nil, ("%s; %s"):format(err, hint)
  end
  local tokens = json.decode(content, true)
  if json.is_object(tokens) and type(tokens.version) == "number" and tokens.version > VERSION then
    return nil, ("%s: was written by a newer panto; upgrade, or %s"):format(path, hint)
  elseif not is_valid_record(tokens, "access_token") or (tokens.client and not is_valid_client(tokens.client)) then
    return nil, ("%s: is damaged; %s"):format(path, hint)
  end
  if is_valid_record(tokens.exchange, "token") then
    secrets.remember(tokens.exchange.token)
  else
    tokens.exchange = nil
  end
  secrets.remember(tokens.access_token)
  secrets.remember(tokens.refresh_token)
  return tokens
end

--- Acquires the lock that a process must hold while it writes the tokens of a profile.
---@async
---@param profile_name string
---@return panto.File? lock
---@return string? err
function M.acquire_lock(profile_name)
  local directory = api_key_store.create_directory()
  local lock, err = fs.lock(("%s/.%s.lock"):format(directory, profile_name))
  return lock, err
end

--- The caller must hold the lock.
---@param profile_name string
---@param tokens panto.StoredTokens
---@return true? ok
---@return string? err
function M.write_tokens(profile_name, tokens)
  return record_store.write_record(M.get_path(profile_name), VERSION, tokens, { durable = true })
end

--- Checks that new tokens could be stored, by writing a temporary file. The caller must hold the lock.
---@param profile_name string
---@return true? ok
---@return string? err
function M.check_writable(profile_name)
  local probe_path = ("%s/auth/.%s.probe"):format(directories.get_data_directory(), profile_name)
  local ok, err = fs.write(probe_path, ("\n"):rep(PROBE_BYTES))
  fs.remove(probe_path)
  return ok, err
end

---@async
---@param profile_name string
---@return true? ok
---@return string? err
function M.remove_tokens(profile_name)
  local _lock <close>, lock_error = M.acquire_lock(profile_name)
  if lock_error then
    return nil, lock_error
  end
  local ok, err = fs.remove(M.get_path(profile_name))
  return ok, err
end

return M
