-- A test home that is also this process's HOME, so that a spec can call `std.services.config` and `std.services.auth`.
local agent_fixture = require "support.agent_fixture"
local configuration = require "std.services.config"
local tables = require "std.util.tables"
local test_homes = require "support.test_home"
local uv = require "luv"

local M = {}

local CLEARED_VARIABLES = {
  "XDG_DATA_HOME",
  "XDG_CONFIG_HOME",
  "ANTHROPIC_API_KEY",
  "ANTHROPIC_AUTH_TOKEN",
  "ANTHROPIC_BASE_URL",
  "OPENAI_API_KEY",
  "OPENAI_BASE_URL",
}

local function set_variable(name, value)
  if value then
    assert(uv.os_setenv(name, value))
  else
    assert(uv.os_unsetenv(name))
  end
end

-- Returns the TOML of the provider `name` and its auth block. `extra_toml` is appended to the provider's block.
function M.format_provider(name, style, extra_toml)
  local template =
    '[auth.%s]\nkey = "key-of-%s"\n[providers.%s]\nstyle = "%s"\nbase_url = "http://127.0.0.1:9"\nauth = "%s"\n'
  return template:format(name, name, name, style or "openai_chat", name) .. (extra_toml or "") .. "\n"
end

function M.new()
  local test_home = test_homes.new()
  local original_values = {}
  local close_test_home = test_home.close
  test_home.dirs = {
    base = test_home.data,
    user = test_home.user,
    project = test_home:get_path ".panto",
    ["local"] = test_home:get_path ".panto/local",
  }

  -- Sets an environment variable for this process and its children. False unsets it.
  function test_home.setenv(name, value)
    if original_values[name] == nil then
      original_values[name] = os.getenv(name) or false
    end
    test_home.env[name] = value
    set_variable(name, value)
  end

  function test_home.close()
    for name, value in pairs(original_values) do
      set_variable(name, value)
    end
    close_test_home(test_home)
  end

  -- Writes one file in each of the named layers: test_home.write_layers("config.toml", { user = "..." })
  function test_home.write_layers(file_name, contents_by_layer)
    for layer, content in pairs(contents_by_layer) do
      local is_base_prompt = layer == "base" and file_name:find "%.md$"
      test_home:write(test_home.dirs[layer] .. (is_base_prompt and "/agent/" or "/") .. file_name, content)
    end
  end

  function test_home.try_load_config(options)
    return configuration.load_config(tables.merge({ cwd = test_home.project }, options))
  end

  -- Returns the config, or raises. Without `options` the project is trusted.
  function test_home.load_config(options)
    local config, err = test_home.try_load_config(options or { trust = true })
    return config or error(tostring(err), 2)
  end

  -- Returns the message with which the user config `toml` is rejected.
  function test_home.get_config_error(toml)
    test_home:configure(toml)
    local config, err = test_home.try_load_config()
    if config then
      error("expected the config to be rejected", 2)
    end
    return tostring(err)
  end

  test_home.setenv("HOME", test_home.home)
  for _, name in ipairs(CLEARED_VARIABLES) do
    test_home.setenv(name, false)
  end
  return test_home
end

function M.assert_has(text, ...)
  for _, substring in ipairs { ... } do
    agent_fixture.assert_contains(text, substring)
  end
end

function M.assert_lacks(text, ...)
  for _, substring in ipairs { ... } do
    agent_fixture.assert_not_contains(tostring(text), substring)
  end
end

return M
