local json = require "std.json"
local test_homes = require "support.test_home"

local SCRIPT_PREFIX <const> = 'local record_store = require "std.system.record_store"\n'

describe("std.system.record_store", function()
  local test_home

  before_each(function()
    test_home = test_homes.new()
  end)
  after_each(function()
    test_home:close()
  end)

  local function run_script(source)
    local result = test_home:run_lua(SCRIPT_PREFIX .. source)
    assert.equal(0, result.code, result.stderr)
    return result.stdout
  end

  it("writes the fields and the version as one line with sorted keys", function()
    run_script 'assert(record_store.write_record("new/record.json", 1, { name = "a" }))'
    assert.equal('{"name":"a","version":1}\n', test_home:read "new/record.json")
  end)

  it("writes a record with mode 0600", function()
    run_script 'assert(record_store.write_record("record.json", 1, {}))'
    assert.equal("600\n", test_home:run_program({ "stat", "-c", "%a", "record.json" }).stdout)
  end)

  it("reads a record of the expected version", function()
    test_home:write("record.json", json.encode { version = 1, name = "a" })
    assert.equal("a\n", run_script 'print(record_store.read_record("record.json", 1).name)')
  end)

  it("returns ENOENT for a missing record", function()
    assert.equal("ENOENT\n", run_script 'print((select(3, record_store.read_record("record.json", 1))))')
  end)

  for description, content in pairs {
    ["malformed JSON"] = '{"version":1,',
    ["an array"] = "[1]",
    ["a later version"] = '{"version":2,"name":"a"}',
    ["a record that the validator rejects"] = '{"version":1}',
  } do
    it("returns invalid_record for " .. description, function()
      test_home:write("record.json", content)
      local output = run_script [[
        local record, _, code = record_store.read_record("record.json", 1, function(fields) return fields.name end)
        print(record, code)]]
      assert.equal("nil\tinvalid_record\n", output)
    end)
  end
end)
