--- The first chunk of a Lua plugin's state: makes the standard library safe, and dispatches the host's calls.
---
--- The plugin shares the library's tables and can change them, so the functions used here are held in locals.
local call_host, charge_instructions, is_stopped, array_mark, null = ...

local FUNCTION_KEY <const> = "$function"
local MAX_DEPTH <const> = 100
-- A new coroutine's first instructions, which the hook would count only if it ran for longer.
local COROUTINE_COST <const> = 100
local SOURCE_CHUNK_BYTES <const> = 1024
local COLLECTOR_OPTIONS <const> = { collect = true, count = true, step = true }

local sub, rep, concat, pack, unpack = string.sub, string.rep, table.concat, table.pack, table.unpack
local env = {}
for _, name in ipairs {
  "_VERSION",
  "assert",
  "coroutine",
  "error",
  "getmetatable",
  "ipairs",
  "math",
  "next",
  "pairs",
  "pcall",
  "rawequal",
  "rawget",
  "rawlen",
  "rawset",
  "select",
  "string",
  "table",
  "tonumber",
  "tostring",
  "type",
  "utf8",
} do
  env[name] = _G[name]
end
env._G = env
env.os = { clock = os.clock, date = os.date, difftime = os.difftime, time = os.time }

---@param level integer
---@param ok boolean
---@param ... any
---@return any ...
local function raise_or_return(level, ok, ...)
  if not ok then
    error((...), level)
  end
  return ...
end

-- Hooks are off in a finalizer.
function env.setmetatable(object, metatable)
  if type(metatable) == "table" and rawget(metatable, "__gc") ~= nil then
    error("a plugin cannot use __gc", 2)
  end
  return setmetatable(object, metatable)
end

-- Hooks are off in the handler of an error that a hook raised.
local function call_with_handler(body, handler, ...)
  return xpcall(body, function(err)
    if is_stopped() then
      return err
    end
    return handler(err)
  end, ...)
end
env.xpcall = call_with_handler

-- Hooks stay off in a coroutine that died of such an error, and closing it would run its `__close` handlers.
for _, name in ipairs { "create", "wrap" } do
  local create_coroutine = coroutine[name]
  env.coroutine[name] = function(body)
    if type(body) ~= "function" then
      error("a coroutine needs a function", 2)
    end
    charge_instructions(COROUTINE_COST)
    return create_coroutine(function(...)
      return raise_or_return(0, pcall(body, ...))
    end)
  end
end

function env.collectgarbage(option)
  return COLLECTOR_OPTIONS[option or "collect"] and collectgarbage(option) or 0
end

--- Compiles text only. The compiler receives it in small chunks, so that the hook runs meanwhile.
local function compile_source(source, name, _, ...)
  local buffer = type(source) == "function" and "" or source
  if type(buffer) ~= "string" then
    error("bad argument #1 to 'load' (string expected)", 2)
  end
  local offset = 1
  local function read_chunk()
    if offset > #buffer and type(source) == "function" then
      buffer = source() or ""
      offset = 1
    end
    offset = offset + SOURCE_CHUNK_BYTES
    return sub(buffer, offset - SOURCE_CHUNK_BYTES, offset - 1)
  end
  if not name and buffer ~= "" then
    name = sub(buffer, 1, 80)
  end
  return load(read_chunk, name or nil, "t", select("#", ...) > 0 and ... or env)
end
env.load = compile_source

env.string.dump = nil
function env.string.rep(fragment, count, separator)
  -- Repeating nothing allocates nothing, so the memory budget would not end the loop.
  if fragment == "" and (separator or "") == "" then
    count = 0
  end
  return rep(fragment, count, separator)
end

--- Runs the module `name` of this directory.
---@param name string
---@param originals table The unmetered functions of the library that it replaces.
---@return table
local function load_module(name, originals)
  local chunk = assert(load(raise_or_return(2, call_host("library", name))))
  return chunk(originals, charge_instructions, concat, unpack, load_module)
end

--- Replaces the functions that can run without limit in C with those of the module `file`, which loads on first use.
---@param library table
---@param file string
---@param names string[]
local function install_metered_functions(library, file, names)
  local originals = {}
  local metered
  for name, original in next, library do
    originals[name] = original
  end
  for _, name in ipairs(names) do
    local function load_and_call(...)
      metered = metered or load_module(file, originals)
      if rawget(library, name) == load_and_call then
        rawset(library, name, metered[name])
      end
      return metered[name](...)
    end
    library[name] = load_and_call
  end
end
install_metered_functions(string, "string_patterns", { "find", "gmatch", "gsub", "match" })
install_metered_functions(table, "table", { "concat", "insert", "move", "remove", "sort", "unpack" })

---@type function[]
local exported_functions = {}
---@type table<function, integer>
local function_ids = {}

--- Returns a copy of `value` in which each function is replaced by an id that the host can call.
local function export_functions(value, depth)
  if type(value) == "function" then
    function_ids[value] = function_ids[value] or #exported_functions + 1
    exported_functions[function_ids[value]] = value
    return { [FUNCTION_KEY] = function_ids[value] }
  elseif type(value) ~= "table" then
    return value
  elseif depth > MAX_DEPTH then
    error("a table in its exports, tools or commands contains itself, or is nested too deep", 0)
  end
  local copy = getmetatable(value) == array_mark and setmetatable({}, array_mark) or {}
  for key, item in next, value do
    copy[key] = export_functions(item, depth + 1)
  end
  return copy
end

---@param name string
---@return function
local function create_host_function(name)
  return function(...)
    local arguments = pack(...)
    for index = 1, arguments.n do
      if type(arguments[index]) == "function" then
        arguments[index] = export_functions(arguments[index], 0)
      end
    end
    return raise_or_return(2, call_host(name, unpack(arguments, 1, arguments.n)))
  end
end

--- Replaces the host's function references in `value` with functions that call the host.
local function import_functions(value)
  if type(value) ~= "table" then
    return value
  elseif value[FUNCTION_KEY] then
    return create_host_function(value[FUNCTION_KEY])
  end
  for key, item in next, value do
    value[key] = import_functions(item)
  end
  return value
end

function env.print(...)
  local values = pack(...)
  for index = 1, values.n do
    values[index] = tostring(values[index])
  end
  call_host("print", concat(values, "\t"))
end

env.json = { decode = create_host_function "json.decode", encode = create_host_function "json.encode", null = null }
function env.json.array(list)
  return setmetatable(list or {}, array_mark)
end

local function run_file(file, source, ...)
  local chunk, err = compile_source(source, "@" .. file)
  return (chunk or error(err, 0))(...)
end

---@type table<string, any>
local loaded = { coroutine = coroutine, math = math, os = env.os, string = string, table = table, utf8 = utf8 }
env.package = { loaded = loaded }

function env.require(name)
  if loaded[name] == nil then
    local file, source = raise_or_return(3, call_host("require", name))
    local module = run_file(file, source, name, file)
    if module ~= nil then
      loaded[name] = module
    elseif loaded[name] == nil then
      loaded[name] = true
    end
  end
  return loaded[name]
end

local function start_plugin(file, source, config, deps, globals)
  for name, global in next, globals do
    env[name] = import_functions(global)
  end
  local class = run_file(file, source)
  if type(class) ~= "table" or type(class.new) ~= "function" then
    error(file .. " must return a table with a function `new(config, deps)`", 0)
  end
  local instance, err = class.new(config, import_functions(deps))
  if type(instance) ~= "table" then
    error(err or "`new` must return a table", 0)
  end
  return export_functions({ exports = instance.exports, tools = instance.tools, commands = instance.commands }, 0)
end

local function format_error(err)
  return type(err) == "table" and type(err.message) == "string" and err.message or tostring(err)
end

local function dispatch_call(function_id, context, ...)
  if not function_id then
    return start_plugin(...)
  elseif context then
    return exported_functions[function_id](..., import_functions(context))
  end
  return exported_functions[function_id](...)
end

return function(...)
  return raise_or_return(0, call_with_handler(dispatch_call, format_error, ...))
end
