local test_homes = require "support.test_home"

describe("the parallel test runner", function()
  it("lists each skipped test with its reason before the totals", function()
    local test_home <close> = test_homes.new()
    local spec_path = test_home:write(
      "sample_spec.lua",
      [[
        it("runs", function() end)
        it("needs a tool", function() pending "the tool is not installed" end)
        pending("needs a kernel feature", function() end)]]
    )
    local result = test_home:run {
      "lua",
      "tests/run_parallel.lua",
      spec_path,
      cwd = test_homes.checkout,
    }
    assert.equal(0, result.code, result.stdout .. result.stderr)
    assert.matches("^SKIP ", result.stdout)
    local skipped_list = result.stdout:match "\nSkipped[^\n]*\n(.*)1 passed, 0 failed, 2 skipped\n$"
    assert.matches("needs a tool[^\n]*the tool is not installed\n", skipped_list)
    assert.matches("needs a kernel feature", skipped_list)
  end)
end)
