--- Checks that each provider has credentials, and that they are stored and sent securely.
local auth = require "std.services.auth"
local fs = require "std.system.fs"
local http = require "std.system.http"
local tables = require "std.util.tables"
local text = require "std.util.text"
local token_store = require "std.services.auth.token_store"

local GROUP_OR_OTHER_READ_BITS <const> = tonumber("044", 8)

---@param provider panto.Provider
---@param report_finding panto.DoctorReport
local function check_transport(provider, report_finding)
  for _, style in ipairs(tables.list_keys(provider.endpoints)) do
    local url, err = http.parse_url(provider.endpoints[style])
    if not url then
      report_finding("fail", ("%s: its base_url is not valid: %s"):format(provider.name, err))
    elseif url.scheme == "http" and not http.is_loopback(url) then
      report_finding(
        "warn",
        ("%s: the key and the conversation go to %s unencrypted"):format(provider.name, url.origin)
      )
    end
  end
end

---@param provider panto.Provider
---@param report_finding panto.DoctorReport
local function check_token_file(provider, report_finding)
  local path = token_store.get_path(provider.auth.name)
  local stat = fs.stat(path)
  if stat and stat.mode & GROUP_OR_OTHER_READ_BITS ~= 0 then
    report_finding(
      "warn",
      ("%s: others can read its tokens; run chmod 600 %s"):format(provider.name, text.shell_quote(path))
    )
  end
end

---@type panto.DoctorCheck
return {
  name = "credentials",
  needs_config = true,
  run = function(context, report_finding)
    local config = assert(context.config)
    local providers = tables.merge(config.providers, config.keyless)
    for _, name in ipairs(tables.list_keys(providers)) do
      local provider = providers[name]
      local profile = provider.auth
      if not profile then
        report_finding("ok", ("%s: uses the protocol %s of an extension"):format(name, provider.protocol))
      elseif config.keyless[name] then
        report_finding("ok", ("%s: not in use, since %s to use it"):format(name, auth.get_status(profile).detail))
      else
        local status = auth.get_status(profile)
        report_finding(status.ready and "ok" or "warn", ("%s: %s"):format(name, status.detail))
        check_transport(provider, report_finding)
        if profile.type ~= "api_key" then
          check_token_file(provider, report_finding)
        end
      end
    end
  end,
}
