local confinement = require "support.confinement"
local none = require "std.services.sandbox.none"
local path_rules = require "std.services.sandbox.path_rules"
local process = require "std.system.process"
local sandbox = require "std.services.sandbox"
local test_homes = require "support.test_home"

describe("the sandbox back end of this system", function()
  local it = confinement.is_available and it or pending

  it("enforces a spec without any permission rules", function()
    local test_home <close> = test_homes.new()
    local spec = {
      granted = {
        path_rules.create_recursive_rule("read", "/"),
        path_rules.create_recursive_rule("write", test_home.project),
      },
      denied = {},
      protected_paths = {},
      sockets = {},
      network = false,
      terminals = false,
      project = test_home.project,
      process_group = "test",
      temporary_directory = test_home.env.TMPDIR,
      private_directory = test_home.env.TMPDIR .. "/private",
      needs_private_directory = false,
    }
    local command_sandbox = assert(sandbox.get_backend().prepare(spec, {}))
    local command = command_sandbox:wrap_command { "touch", "inside", "../outside", cwd = test_home.project }
    assert.equal(1, assert(process.run(command)).code)
    assert.equal("", test_home:read "inside")
    assert.is_nil(test_home:read "../outside")
  end)
end)

describe("the sandbox back end `none`", function()
  it("refuses to prepare a sandbox for the reason that it reports", function()
    local support = none.get_support(true)
    assert.is_false(support.available)
    assert.matches("cannot confine commands", support.unavailable_reason)
    assert.same({ nil, support.unavailable_reason }, { none.prepare({}, {}) })
  end)

  it("reads and writes checked paths", function()
    local test_home <close> = test_homes.new()
    local path = test_home:get_path "new/file"
    assert(none.write_checked(path, "content"))
    local file <close> = assert(none.open_checked(path))
    assert.equal("content", file:read_all())
  end)
end)
