--- Finds syntax errors with panto's own parsers and with installed interpreters, which never run the file.
local panto = require "panto"

local M = {}

local TIMEOUT_MS <const> = 10000
local PYTHON_SCRIPT <const> = [[
import sys
try: compile(sys.stdin.buffer.read(), "file", "exec", dont_inherit=True)
except SyntaxError as error: print("line %s: %s" % (error.lineno, error.msg))]]
-- The programs that read these files accept comments and trailing commas.
local JSONC_PATHS <const> =
  { "/[jt]sconfig[^/]*$", "/%.vscode/", "/%.?devcontainer[./]", "/%.eslintrc%.json$", "/%.zed/" }

---@alias std.after_edit.Parser async fun(content: string, path: string, ctx: panto.Context): string?

--- Runs a program in the sandbox with `content` as its input. Returns nil if it is missing, not allowed or too slow.
---@async
---@param args string[]
---@param content string
---@param ctx panto.Context
---@return panto.RunResult?
local function run_parser(args, content, ctx)
  if not (panto.proc.which(args[1]) and ctx.permissions:allows("shell:exec:" .. args[1])) then
    return nil
  end
  ---@type panto.RunOptions
  local options = { input = content, timeout_ms = TIMEOUT_MS, env = { NODE_OPTIONS = false, LC_ALL = "C" } }
  table.move(args, 1, #args, 1, options)
  local is_confined, confined_options = pcall(ctx.permissions.confine, ctx.permissions, options)
  local result = is_confined and panto.proc.run(confined_options)
  return result and not result.timed_out and result or nil
end

---@type std.after_edit.Parser
local function parse_json(content, path)
  for _, pattern in ipairs(JSONC_PATHS) do
    if path:find(pattern) then
      return nil
    end
  end
  return (select(2, panto.json.decode(content)))
end

---@type std.after_edit.Parser
local function parse_toml(content)
  local _, err = panto.toml.decode(content, "line")
  return err and (err:gsub("^line:", "line "))
end

---@type std.after_edit.Parser
local function parse_yaml(content)
  if content:find "{{%-" or content:find "{%%" or not utf8.len(content) then
    return nil -- A template, or another encoding.
  end
  -- The decoder rejects aliases, so they are replaced with plain scalars.
  return (select(2, panto.yaml.decode((content:gsub("([%s%[,])%*([%w_])", "%1_%2")))))
end

---@type std.after_edit.Parser
local function parse_lua(content)
  local _, err = load(content:gsub("^#", "--", 1), "=line", "t", {})
  return err and (err:gsub("^line:", "line "))
end

---@async
---@type std.after_edit.Parser
local function parse_shell(content, _, ctx)
  if content:find "^#![^\n]*zsh" then
    return nil
  end
  local result = run_parser({ "bash", "-O", "extglob", "-n" }, content, ctx)
  return result and result.code ~= 0 and result.stderr:match "line %d+: [^\n]*" or nil
end

---@async
---@type std.after_edit.Parser
local function parse_python(content, _, ctx)
  local result = run_parser({ "python3", "-I", "-S", "-c", PYTHON_SCRIPT }, content, ctx)
  return result and result.stdout:match "^line [^\n]*"
end

--- A `.js` file is valid if it parses as either kind of module. Otherwise the later error is the real one.
---@async
---@type std.after_edit.Parser
local function parse_javascript(content, path, ctx)
  local module_types = { path:find "%.cjs$" and "commonjs" or "module", path:find "%.js$" and "commonjs" }
  local err
  local error_line = 0
  for _, module_type in ipairs(module_types) do
    local result = run_parser({ "node", "--input-type=" .. module_type, "--check" }, content, ctx)
    local line, cause = (result and result.stderr or ""):match "%]:(%d+)\n.*\nSyntaxError: ([^\n]*)"
    -- Node cannot parse JSX, which many projects keep in `.js` files.
    if not line or cause == "Unexpected token '<'" then
      return nil
    elseif tonumber(line) > error_line then
      error_line = tonumber(line) --[[@as integer]]
      err = ("line %s: %s"):format(line, cause)
    end
  end
  return err
end

--- By file extension, or by interpreter for a file that has none.
---@type table<string, std.after_edit.Parser>
local PARSERS <const> = {
  json = parse_json,
  toml = parse_toml,
  yaml = parse_yaml,
  yml = parse_yaml,
  lua = parse_lua,
  sh = parse_shell,
  bash = parse_shell,
  py = parse_python,
  pyi = parse_python,
  python = parse_python,
  js = parse_javascript,
  mjs = parse_javascript,
  cjs = parse_javascript,
}

--- Returns the first syntax error of `content`, or nil if it has none or no parser is available.
---@async
---@param path string
---@param content string
---@param ctx panto.Context
---@return string? err
function M.find_error(path, content, ctx)
  content = content:gsub("^\xEF\xBB\xBF", "", 1)
  local interpreter = content:match "^#!%S*/env (%a+)" or content:match "^#!%S*/(%a+)"
  local parse_content = PARSERS[path:match "[^/]%.(%w+)$" or interpreter]
  if not parse_content or panto.text.is_blank(content) then
    return nil
  end
  return parse_content(content, path, ctx)
end

return M
