--- `panto extension new`.
local console = require "std.cli.console"
local fs = require "std.system.fs"
local host = require "panto.kernel.host"
local json = require "std.json"
local paths = require "std.system.path"
local tables = require "std.util.tables"
local text = require "std.util.text"
local staging = require "std.services.staging"
local uv = require "luv"

local M = {}

-- With the longest tool name of the template, this fits the 64 characters that providers allow.
local MAX_NAME_LENGTH <const> = 50
local RESERVED_NAMES <const> = tables.to_set { "luv", "lua", "luarocks", "panto", "std" }

local TEMPLATES <const> = {}

TEMPLATES["init.lua"] = [[
local panto = require "panto"

---@type panto.Entry[]
return {
  -- A tool, which the model can call.
  {
    name = "$NAME.greet",
    description = "Greets someone by name.",
    schema = {
      type = "object",
      properties = { who = { type = "string", description = "Whom to greet" } },
      required = { "who" },
    },
    handler = function(input)
      return "Hello, " .. input.who .. "!"
    end,
  },

  -- Commands, hooks, keys, themes and protocols are registered in `activate`.
  {
    name = "$NAME.commands",
    activate = function()
      panto.ext.register_command {
        name = "$NAME",
        description = "Show which model is in use",
        handler = function(_, ctx)
          return "$NAME is running with " .. ctx.agent.model.ref
        end,
      }
    end,
  },
}
]]

TEMPLATES["tests/$NAME_test.lua"] = [[
local testing = require "panto.testing"

testing.test("the model can greet someone", function()
  local session <close> = testing.start {
    replies = {
      { tool = "$NAME.greet", input = { who = "world" } },
      "I have greeted the world.",
    },
  }
  local result = session:run "Greet the world."
  testing.equal(session:events_of("tool_result")[1].output, "Hello, world!")
  testing.equal(result.text, "I have greeted the world.")
end)

testing.test("/$NAME names the model", function()
  local session <close> = testing.start()
  testing.contains(session:command "/$NAME", "test:scripted")
end)
]]

TEMPLATES["$NAME-0.1.0-1.rockspec"] = [[
rockspec_format = "3.0"
package = "$NAME"
version = "0.1.0-1"
-- `panto extension pack` builds from this directory. To publish the rockspec itself, name the repository here.
source = { url = "file://." }
description = { summary = "An extension for panto" }
dependencies = { "lua ~> 5.4", "panto >= $VERSION" }
build = {
  type = "builtin",
  modules = {
    ["$NAME"] = "init.lua",
    -- ["$NAME.util"] = "util.lua",
  },
}
]]

-- For the Lua language server, which reads panto's annotated sources in the tree.
TEMPLATES[".luarc.json"] = [[
{
  "runtime.version": "Lua 5.4",
  "workspace.library": [$LIBRARY, "${3rd}/luv/library"],
  "workspace.checkThirdParty": false
}
]]

TEMPLATES[".gitignore"] = "*.rock\n"

local NEXT_STEPS <const> = [[
Created %s. In that directory:

  panto extension test    runs its tests
  panto -e .              starts panto with it
  panto extension pack    builds its rock]]

---@param directory string
---@param variables table<string, string>
---@return true? ok
---@return string? err
local function write_templates(directory, variables)
  for name, template in pairs(TEMPLATES) do
    local ok, err = fs.write(directory .. "/" .. name:gsub("%$(%u+)", variables), (template:gsub("%$(%u+)", variables)))
    if not ok then
      return nil, err
    end
  end
  return true
end

---@param path string
---@return boolean
local function is_empty_directory(path)
  local names = fs.list(path)
  return names ~= nil and names[1] == nil
end

---@async
---@param options table<string, any>
function M.create_extension(options)
  local directory = paths.resolve(options[1])
  local name = paths.basename(directory)
  if not name:find "^%l[%l%d_-]*$" or #name > MAX_NAME_LENGTH then
    local template = "%s cannot name a rock: use up to %d lowercase letters, digits, - and _, starting with a letter"
    console.exit_command(console.BAD_USAGE, template:format(text.summary(name, 80), MAX_NAME_LENGTH))
  elseif RESERVED_NAMES[name] or type(_G[name]) == "table" then
    console.exit_command(console.BAD_USAGE, ("%s is the name of a built-in module; choose another"):format(name))
  elseif uv.fs_lstat(directory) and not is_empty_directory(directory) then
    console.exit_command(console.FAILED, directory .. " exists already; choose another name")
  end

  local is_staged, staging_error = staging.ensure_rocks()
  if not is_staged then
    console.print_warning("editors will not find panto's sources: " .. staging_error)
  end
  local variables =
    { NAME = name, VERSION = host.version, LIBRARY = json.encode(paths.display(staging.get_paths().share)) }
  local ok, err = write_templates(directory, variables)
  if not ok then
    fs.remove(directory)
    console.exit_command(console.FAILED, err)
  end
  console.print_line(NEXT_STEPS:format(paths.display(directory, uv.cwd())))
end

return M
