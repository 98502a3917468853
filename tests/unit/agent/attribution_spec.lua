local attribution = require "std.agent.editing.attribution"

describe("a change to src/a.py", function()
  for _, command in ipairs {
    "black .",
    "cargo fmt && cargo test",
    "./scripts/format.sh",
    "npm run lint:fix",
    "ruff check --fix",
    "clang-format -i src/*",
    "sed -E -i s/a/b/ src/*.py",
    "git checkout .",
    "echo x >> src/a.py",
    "cp template.py 'src/a.py'",
    "python3 - <<EOF\nopen('src/a.py', 'w')\nEOF",
  } do
    it("is expected from " .. command:gsub("\n", " "), function()
      assert.is_true(attribution.is_expected_change(command, "/project/src/a.py"))
    end)
  end

  for _, command in ipairs {
    "npm test",
    "sleep 30",
    "pytest src/a.py > log 2>&1",
    "pytest tests/format.py --format json",
    "cp data.py a.pyc; make",
    "grep -i error log | sed s/a/b/; make",
  } do
    it("is not expected from " .. command, function()
      assert.is_false(attribution.is_expected_change(command, "/project/src/a.py"))
    end)
  end
end)
