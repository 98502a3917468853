--- /check, and the detection of a project's test command.
local prefix = (...):match "^(.*)%."
local panto = require "panto"
local report = require(prefix .. ".report")

local M = {}

local MAX_MANIFEST_BYTES <const> = 1 << 20
--- The first row whose file exists, and matches `pattern` if there is one, applies.
local DETECTORS <const> = {
  { file = "Makefile", pattern = "\ntest%s*:", command = "make test" },
  { file = "Makefile", pattern = "\ncheck%s*:", command = "make check" },
  { file = "Cargo.toml", command = "cargo test" },
  { file = "go.mod", command = "go test ./..." },
  { file = "pytest.ini", command = "python3 -m pytest" },
  { file = "conftest.py", command = "python3 -m pytest" },
  { file = "uv.lock", pattern = "pytest", command = "uv run pytest" },
  { file = "pyproject.toml", pattern = "pytest", command = "python3 -m pytest" },
  { file = "setup.cfg", pattern = "pytest", command = "python3 -m pytest" },
  { file = "tox.ini", command = "tox" },
  { file = "manage.py", command = "python3 manage.py test" },
  { file = "pyproject.toml", command = "python3 -m unittest" },
  { file = "setup.py", command = "python3 -m unittest" },
  { file = "gradlew", command = "./gradlew test" },
  { file = "pom.xml", command = "mvn test" },
  { file = "mix.exs", command = "mix test" },
  { file = ".rspec", command = "bundle exec rspec" },
  { file = ".busted", command = "busted" },
}
local NODE_LOCKFILES <const> = { { "pnpm-lock.yaml", "pnpm" }, { "yarn.lock", "yarn" }, { "bun.lock", "bun run" } }

---@param directory string
---@return string? command
local function detect_node_command(directory)
  local manifest = panto.json.decode(panto.fs.read_text(directory .. "/package.json", MAX_MANIFEST_BYTES) or "")
  local scripts = type(manifest) == "table" and manifest.scripts
  local test_script = type(scripts) == "table" and scripts.test
  -- `npm init` writes a script that always fails.
  if type(test_script) ~= "string" or panto.text.find(test_script, "no test specified") then
    return nil
  end
  for _, lockfile in ipairs(NODE_LOCKFILES) do
    if panto.fs.kind(directory .. "/" .. lockfile[1]) then
      return lockfile[2] .. " test"
    end
  end
  return "npm test"
end

---@param directory string
---@return string? command
local function detect_command(directory)
  local node_command = detect_node_command(directory)
  if node_command then
    return node_command
  end
  for _, detector in ipairs(DETECTORS) do
    local content = panto.fs.read_text(directory .. "/" .. detector.file, MAX_MANIFEST_BYTES)
    if content and ("\n" .. content):find(detector.pattern or "") then
      return detector.command
    end
  end
end

--- Asks the user for the check command, and offers the detected one. Returns no error if the dialog is dismissed.
---@async
---@param ctx panto.Context
---@return string? command
---@return string? err
function M.prompt_for_command(ctx)
  local detected_command = detect_command(ctx.cwd)
  if not ctx.ui.interactive then
    local err = "no check command is set; pass --check %s, or set [check] command in .panto/config.toml"
    return nil, err:format(detected_command and panto.text.shell_quote(detected_command) or "COMMAND")
  end
  local command =
    ctx.ui.input("No check command is set. Check this session's turns with", { default = detected_command })
  if not command or panto.text.is_blank(command) then
    return nil
  end
  ctx.ui.notify(("To keep it, set [check] command = %s in .panto/config.toml"):format(panto.json.encode(command)))
  return command
end

---@async
---@param checker std.check.Checker
---@param ctx panto.Context
---@return string? output
---@return string? err
function M.run_now(checker, ctx)
  local result = checker:run_check(ctx)
  if result.status == "passed" then
    return report.format_summary(result)
  end
  return nil, report.format_failure(result)
end

return M
