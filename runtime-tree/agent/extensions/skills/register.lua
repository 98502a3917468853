--- Registers the skills as a tool for the model, and as /skill for the user.
local panto = require "panto"

local M = {}

local MAX_DESCRIPTION_BYTES <const> = 1024

--- Returns the instructions of a skill, and retains them across compactions.
---@async
---@param name string
---@param skill panto.Document
---@param request? string What the user typed after the skill's name.
---@param ctx panto.Context
---@return string
local function load_skill(name, skill, request, ctx)
  local directory = panto.path.dirname(skill.path)
  local arguments = skill.body:find("$ARGUMENTS", 1, true) and request or nil
  local body = panto.content.expand_document(skill, arguments, ctx):gsub("%${CLAUDE_SKILL_DIR}", function()
    return directory
  end)
  local instructions = ("# Skill %s\nIts paths are relative to %s\n\n%s"):format(name, directory, body)
  panto.content.retain_text(ctx, skill.path, panto.secrets.get_masker(ctx):redact(instructions))
  if request and request ~= "" and not arguments then
    return instructions .. "\n\n# Request\n" .. request
  end
  return instructions
end

---@param skills table<string, panto.Document>
---@param names string[]
local function register_skill_tool(skills, names)
  local lines =
    { "Skills contain instructions for particular tasks. When one fits the task, load it with the skill tool first." }
  for _, name in ipairs(names) do
    table.insert(
      lines,
      ("- %s: %s"):format(name, panto.text.summary(skills[name].fields.description, MAX_DESCRIPTION_BYTES))
    )
  end
  panto.ext.on("system_prompt", function()
    return table.concat(lines, "\n")
  end)
  panto.ext.register_tool {
    name = "std.skill",
    description = "Loads the instructions of a skill.",
    schema = { type = "object", properties = { name = { type = "string", enum = names } }, required = { "name" } },
    effects = "read",
    handler = function(input, ctx)
      return load_skill(input.name, skills[input.name], nil, ctx)
    end,
    view = function(call)
      return { title = "Skill " .. tostring(call.input.name), body = call.output and { { text = call.output } } }
    end,
  }
end

---@param skills table<string, panto.Document>
---@param names string[]
local function register_skill_command(skills, names)
  panto.ext.register_command {
    name = "skill",
    description = "Use a skill",
    arguments = "NAME [REQUEST]",
    complete = function()
      return names
    end,
    handler = function(arguments, ctx)
      local name, request = arguments:match "^(%S*)%s*(.*)$"
      if not skills[name] then
        return nil, "NAME must be one of: " .. table.concat(names, ", ")
      end
      ctx.send(load_skill(name, skills[name], request, ctx))
    end,
  }
end

--- Claude Code offers each skill as a command of the same name.
---@param name string
---@param skill panto.Document
local function register_direct_command(name, skill)
  panto.ext.register_command {
    name = name,
    description = panto.text.summary(skill.fields.description, 100),
    fallback = true,
    handler = function(arguments, ctx)
      ctx.send(load_skill(name, skill, arguments, ctx))
    end,
  }
end

---@param skills table<string, panto.Document>
function M.register_skills(skills)
  local names = {}
  for name in pairs(skills) do
    table.insert(names, name)
  end
  table.sort(names)
  local command_names = {}
  for _, command in ipairs(panto.ext.commands()) do
    command_names[command.name] = true
  end
  local invocable_names = {}
  for _, name in ipairs(names) do
    local skill = skills[name]
    if skill.fields["disable-model-invocation"] ~= true then
      table.insert(invocable_names, name)
    end
    if skill.is_foreign and skill.fields["user-invocable"] ~= false and not command_names[name] then
      register_direct_command(name, skill)
    end
  end
  if invocable_names[1] then
    register_skill_tool(skills, invocable_names)
  end
  register_skill_command(skills, names)
end

return M
