--- The read-eval-print loop of `panto lua`.
local ChunkRunner = require "std.cli.interpreter.chunk_runner"
local bytes = require "panto.kernel.bytes"
local line_editor = require "panto.kernel.line_editor"
local uv = require "luv"

-- The user's code may replace any global.
local globals, load, pcall, rawget, tostring = _G, load, pcall, rawget, tostring
local stdin, stdout, pack, unpack = io.stdin, io.stdout, table.pack, table.unpack

local M = {}

local CHUNK_NAME <const> = "=stdin"

--- Returns a line, false after Ctrl+C, or nil at the end of the input.
---@alias panto.LineReader fun(prompt: string): string|false|nil

---@param runner panto.ChunkRunner
---@return panto.LineReader
local function create_line_reader(runner)
  if uv.guess_handle(0) == "tty" and uv.guess_handle(1) == "tty" then
    return function(prompt)
      stdout:flush()
      local line, err = line_editor.read(bytes.to_valid_utf8(prompt))
      if err then
        runner:print_error(err)
      end
      return line
    end
  end
  return function(prompt)
    stdout:write(prompt)
    stdout:flush()
    local line = stdin:read "l"
    if not line then
      stdout:write "\n"
    end
    return line
  end
end

---@param global_name string
---@param default_prompt string
---@return string
local function get_prompt(global_name, default_prompt)
  local ok, prompt = pcall(tostring, rawget(globals, global_name) or default_prompt)
  return ok and prompt or default_prompt
end

--- Reads lines until they form a complete statement or have a syntax error, and compiles them.
---@param read_line panto.LineReader
---@param source string The first line.
---@return function? chunk
---@return string? err Also nil if Ctrl+C discarded the statement.
local function compile_statement(read_line, source)
  source = source:gsub("^=", "return ")
  local expression_chunk = load("return " .. source, CHUNK_NAME)
  if expression_chunk then
    return expression_chunk
  end
  while true do
    local chunk, err = load(source, CHUNK_NAME)
    if not (err and err:find "<eof>$") then
      return chunk, err
    end
    local line = read_line(get_prompt("_PROMPT2", ">> "))
    if line == false then
      return nil
    elseif line == nil then
      return nil, err
    end
    source = source .. "\n" .. line
  end
end

--- Calls `chunk` and prints its results.
---@async
---@param runner panto.ChunkRunner
---@param chunk function
local function evaluate_chunk(runner, chunk)
  local results = pack(runner:call_chunk(chunk))
  if results[1] and results.n > 1 then
    local ok, err = ChunkRunner.call_on_main_thread(pcall, rawget(globals, "print"), unpack(results, 2, results.n))
    if not ok then
      runner:print_error(("error calling 'print' (%s)"):format(err))
    end
  end
end

--- Runs the loop until the input ends.
---@async
---@param runner panto.ChunkRunner
function M.run_repl(runner)
  runner.error_prefix = ""
  local read_line = create_line_reader(runner)
  repeat
    local line = read_line(get_prompt("_PROMPT", "> "))
    if line then
      local chunk, err = compile_statement(read_line, line)
      if chunk then
        evaluate_chunk(runner, chunk)
      elseif err then
        runner:print_error(err)
      end
    end
  until line == nil
  runner.has_background_error = false
end

return M
