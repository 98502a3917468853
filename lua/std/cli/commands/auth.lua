--- `panto auth login|logout|status`.
local command_helpers = require "std.cli.command_helpers"
local console = require "std.cli.console"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local tables = require "std.util.tables"

local auth = lazy_require "std.services.auth"
local browser_login = lazy_require "std.cli.browser_login"

--- Returns the profile that the argument names or, without an argument, the only OAuth profile.
---@param config panto.Config
---@param options table<string, any>
---@return panto.AuthSession
local function select_profile(config, options)
  if options[2] then
    return console.check_usage(auth.find_profile(config, options[2]))
  end
  local oauth_names = tables.filter(tables.list_keys(config.auth), function(name)
    return config.auth[name].type ~= "api_key"
  end)
  local missing_error = "no [auth.<name>] block uses OAuth, so there is no login; an API key only has to be exported"
  console.check_usage(#oauth_names > 0, missing_error)
  console.check_usage(#oauth_names == 1, "name one of: " .. table.concat(oauth_names, ", "))
  return config.auth[oauth_names[1]]
end

--- Prints `message`, or with `--json` the status of `profile`.
---@param profile panto.AuthSession
---@param options table<string, any>
---@param message string
local function print_result(profile, options, message)
  if options.json then
    console.print_json(auth.get_status(profile))
  else
    console.print_line(message)
  end
end

---@async
---@param config panto.Config
---@param options table<string, any>
local function run_login(config, options)
  local profile = select_profile(config, options)
  local ok, err = auth.log_in(config, profile.name, function(prompt)
    if options.json then
      console.print_json(prompt)
    else
      console.print_line(
        ("Open %s and enter the code %s\nWaiting..."):format(prompt.verification_url, prompt.user_code)
      )
    end
    io.stdout:flush()
  end, browser_login.create_prompt_handler(options.json))
  if not ok then
    console.exit_command(profile.type == "api_key" and console.BAD_USAGE or console.FAILED, err)
  end
  print_result(profile, options, "Logged in to " .. profile.name)
end

---@async
---@param config panto.Config
---@param options table<string, any>
local function run_logout(config, options)
  local profile = select_profile(config, options)
  if profile.type == "api_key" and not profile.saved then
    local message = ("[auth.%s] is an API key, of which panto stores nothing"):format(profile.name)
    console.exit_command(console.BAD_USAGE, message)
  end
  console.check_result(auth.log_out(profile))
  local keyless_profile = tables.merge(profile)
  keyless_profile.key = nil
  keyless_profile.saved = nil
  print_result(keyless_profile, options, "Logged out of " .. profile.name)
end

---@param config panto.Config
---@param options table<string, any>
---@return integer? status
local function print_status(config, options)
  local names = options[2] and { select_profile(config, options).name } or tables.list_keys(config.auth)
  local statuses = tables.map(names, function(name)
    return auth.get_status(config.auth[name])
  end)
  if options.json then
    console.print_json(json.array(statuses))
  else
    console.print_table(tables.map(statuses, function(status)
      return { status.name, status.type, status.detail }
    end))
  end
  if options[2] and not statuses[1].ready then
    return console.FAILED
  end
  return nil
end

local ACTIONS <const> = { login = run_login, logout = run_logout, status = print_status }

---@type panto.Subcommand
return {
  summary = "Log in to a provider, log out, or see which credentials are set",
  usage = "auth login [NAME]\nauth logout [NAME]\nauth status [NAME] [--json]",
  choices = tables.list_keys(ACTIONS),
  flags = command_helpers.FLAGS,
  details = "NAME is an [auth.<name>] block, or a provider that uses one.\n"
    .. "`status` contacts no server. With a NAME, it exits 1 if that has no key or login.",
  ---@async
  run = function(options)
    local run_action = command_helpers.select_action("auth", ACTIONS, options[1] or "status")
    command_helpers.check_argument_count("auth", options, 2)
    return run_action(command_helpers.load_config(options), options)
  end,
}
