--- Selects the changes that can alter what a check verifies: those to existing tests and to its configuration.
local panto = require "panto"

local M = {}

local TEST_DIRECTORIES <const> = " test tests spec specs __tests__ __snapshots__ __mocks__ testdata e2e "
-- stylua: ignore
local TEST_NAME_PATTERNS <const> = {
  "^tests?[._-]", "[._-]tests?%.", "[._-]spec%.", "%wTests?%.", "%wSpec%.", "%.snap$", "%.bats$", "%.feature$",
}
local CONFIG_NAMES <const> = " Makefile makefile GNUmakefile justfile CMakeLists.txt package.json deno.json pyproject.toml "
  .. "setup.cfg tox.ini pytest.ini .pytest.ini pytest.toml conftest.py noxfile.py .coveragerc mypy.ini ruff.toml .flake8 "
  .. "Cargo.toml pom.xml build.gradle build.gradle.kts Rakefile .rspec .busted .luacheckrc phpunit.xml mix.exs .npmrc "
-- stylua: ignore
local CONFIG_NAME_PATTERNS <const> = {
  "^jest%.", "^vitest%.", "^vite%.config%.", "^playwright%.config%.", "^karma%.conf", "^%.mocharc", "^eslint%.config%.",
  "^%.eslint", "^tsconfig.*%.json$", "^%.golangci%.",
}

---@param name string
---@param patterns string[]
---@return boolean
local function matches_any(name, patterns)
  for _, pattern in ipairs(patterns) do
    if name:find(pattern) then
      return true
    end
  end
  return false
end

---@param path string Relative to the project's root.
---@return boolean
local function is_test(path)
  for directory in path:lower():gmatch "([^/]+)/" do
    if panto.text.find(TEST_DIRECTORIES, " " .. directory .. " ") then
      return true
    end
  end
  return matches_any(panto.path.basename(path), TEST_NAME_PATTERNS)
end

---@param path string Relative to the project's root.
---@return boolean
local function is_config(path)
  local name = panto.path.basename(path)
  if panto.text.find(CONFIG_NAMES, " " .. name .. " ") or path:find "%.panto/.*config%.toml$" then
    return true
  end
  return matches_any(name, CONFIG_NAME_PATTERNS)
end

--- A file that `command` names counts as configuration. So does an added configuration file, which can disable tests.
---@param project std.check.Project
---@param changes panto.FileChange[]
---@param command string
---@return panto.FileChange[]
function M.select_changes(project, changes, command)
  local named_paths = {}
  for token in command:gmatch "[^%s;&|()<>='\"]+" do
    named_paths[panto.path.absolute(token, project.cwd)] = true
  end
  local selected = {}
  for _, change in ipairs(changes) do
    local is_named = named_paths[project.root .. "/" .. change.path]
    if is_config(change.path) or (change.old and (is_named or is_test(change.path))) then
      table.insert(selected, change)
    end
  end
  return selected
end

return M
