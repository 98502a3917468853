local fixtures = require "support.agent_fixture"

describe("register_settings", function()
  local ENTRY <const> = [[
    local properties = { retries = { type = "integer", default = 2 }, host = { type = "string" } }
    local settings = panto.ext.register_settings("acme", { properties = properties, additionalProperties = false })
    panto.ext.ui.notify(("settings: %s %d"):format(settings.host, settings.retries))
  ]]

  it("returns the configured values and the defaults", function()
    local fixture <close> = fixtures.new { "ok" }
    fixture:configure '[acme]\nhost = "example"'
    fixture:write_activating_entry("acme", ENTRY)
    fixtures.assert_contains(fixture:run_json().stderr, "settings: example 2")
  end)

  it("names the file and the line of an invalid value", function()
    local fixture <close> = fixtures.new { "ok" }
    fixture:configure '[acme]\nretries = "often"'
    fixture:write_activating_entry("acme", ENTRY)
    assert.matches("config%.toml:%d+.*acme%.retries.*must be of type integer", fixture:run_json().stderr)
  end)
end)
