local undo = require "support.undo"

describe("/diff", function()
  it("shows a rename as one file, with only the lines that changed", function()
    local command = "mv a b; mv c d; echo 4 >>d; rm e; echo other >f"
    local fixture <close> = undo.new()
    fixture.test_home:write("a", "same\n")
    fixture.test_home:write("c", "1\n2\n3\n")
    fixture.test_home:write("e", "gone\n")
    fixture:run_turn(command)
    local output = fixture:expect_success "/diff"
    assert.matches("^renamed a → b\nrenamed c → d\n@@[^\n]*\n 1\n 2\n 3\n%+4\ndeleted e\n.*added f\n", output)
  end)
end)
