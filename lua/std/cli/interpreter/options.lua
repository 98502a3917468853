--- Parses the command line of Lua's standalone interpreter.
local M = {}

M.USAGE = [=[
usage: panto lua [options] [script [args]]
  -e stat   run the string 'stat'
  -i        start the REPL after running 'script'
  -l mod    require 'mod' into the global 'mod'
  -l g=mod  require 'mod' into the global 'g'
  -v        show the version
  -E        ignore LUA_INIT, LUA_PATH and LUA_CPATH
  -W        turn warnings on
  --        end the options
  -         end the options and run stdin
]=]

---@class panto.LuaOptions
---@field steps { option: "e"|"l"|"W", value: string }[] In the order of the arguments.
---@field script_index? integer The index of the script in the arguments.
---@field has_code? boolean There is an `-e`.
---@field interactive? boolean
---@field version? boolean
---@field ignore_environment? boolean
---@field help? boolean

local SWITCHES <const> = {
  ["-i"] = "interactive",
  ["-v"] = "version",
  ["-E"] = "ignore_environment",
  ["-h"] = "help",
  ["--help"] = "help",
}

---@param args string[]
---@return panto.LuaOptions? options
---@return string? err
function M.parse_options(args)
  ---@type table<string, any>
  local options = { steps = {} }
  local index = 1
  while args[index] and args[index]:find "^%-." and args[index] ~= "--" do
    local argument = args[index]
    local option, value = argument:match "^%-([el])(.*)"
    if SWITCHES[argument] then
      options[SWITCHES[argument]] = true
    elseif argument == "-W" then
      table.insert(options.steps, { option = "W", value = "" })
    elseif not option then
      return nil, ("unrecognized option '%s'"):format(argument)
    else
      if value == "" then
        index = index + 1
        value = args[index]
        if not value or value:find "^%-" then
          return nil, ("'%s' needs argument"):format(argument)
        end
      end
      options.has_code = options.has_code or option == "e"
      table.insert(options.steps, { option = option, value = value })
    end
    index = index + 1
  end
  if args[index] == "--" then
    index = index + 1
  end
  if args[index] then
    options.script_index = index
  end
  return options
end

return M
