--- "Sign in with ChatGPT" for open-source apps, in which the first login also registers a client for the user.
local directories = require "std.system.directories"
local json = require "std.json"
local oauth_client = require "std.services.auth.oauth_client"
local record_store = require "std.system.record_store"
local request = require "std.services.auth.request"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_store = require "std.services.auth.token_store"

local M = {}

local HOST_RECORD_VERSION <const> = 1
local PLAN_SCOPE <const> = "chatgpt.tokens.use.direct"

--- Returns the UUID that identifies this installation. OpenAI requires it to be stored before the first login.
---@return string? host_id
---@return string? err
local function get_host_id()
  local path = directories.get_data_directory() .. "/host_id.json"
  local record, read_error, code = record_store.read_record(path, HOST_RECORD_VERSION, function(candidate)
    return type(candidate.host_id) == "string"
  end)
  if code ~= "ENOENT" then
    return record and record.host_id, read_error
  end
  local groups = { text.generate_random_hex(30):match "(........)(....)(...)(...)(.*)" }
  local host_id = ("urn:uuid:%s-%s-4%s-8%s-%s"):format(table.unpack(groups))
  local is_saved, write_error = record_store.write_record(path, HOST_RECORD_VERSION, { host_id = host_id })
  return is_saved and host_id, write_error
end

--- The ID token comes directly from the token endpoint over TLS, so OpenID Connect requires no signature check.
---@param grant table
---@param client panto.OAuthClient
---@param nonce string
---@return string? err
local function check_grant(grant, client, nonce)
  local claims = oauth_client.decode_claims(grant.id_token)
  local audiences = json.is_array(claims.aud) and claims.aud or { claims.aud }
  local is_current = (request.parse_seconds(claims.exp) or 0) > os.time()
  local is_for_client = claims.iss == client.issuer and tables.find_index(audiences, client.client_id)
  if not (claims.nonce == nonce and is_for_client and is_current) then
    return "the ID token has expired or was not issued for this login"
  elseif type(grant.scope) == "string" and not tables.find_index(text.split(grant.scope, " "), PLAN_SCOPE) then
    return "the account did not allow panto to use its ChatGPT plan"
  end
  return nil
end

--- Adds OpenAI's parameters and checks to `login`. A stored login supplies the client that was issued earlier.
---@param login panto.BrowserLogin
---@param profile panto.AuthSession
---@return string? err
function M.extend_login(login, profile)
  local host_id, err = get_host_id()
  if not host_id then
    return err
  end
  local client = login.client
  local nonce = text.generate_random_hex(32)
  local tokens = token_store.read_tokens(profile)
  local previous_client = tokens and tokens.client
  local is_registered = previous_client and previous_client.issuer == client.issuer
  login.parameters = { ext_agent_host_id = host_id, nonce = nonce }
  if previous_client and is_registered then
    client.client_id = previous_client.client_id
  else
    login.parameters.agent_name_hint = "panto"
  end
  function login.check_redirect(parameters)
    local issued_id = request.parse_string(parameters.client_id)
    if is_registered and issued_id and issued_id ~= client.client_id then
      return "the redirect names another client_id; to change accounts, log out first"
    elseif not (is_registered or issued_id) then
      return "the redirect has no client_id, so the registration is incomplete"
    end
    client.client_id = issued_id or client.client_id
    return nil
  end
  function login.check_grant(grant)
    return check_grant(grant, client, nonce)
  end
  return nil
end

return M
