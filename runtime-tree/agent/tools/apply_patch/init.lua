--- Changes files with a patch in the format that OpenAI's models use.
local prefix = ...
local panto = require "panto"
local parser = panto.lazy_require(prefix .. ".parser")
local runner = panto.lazy_require(prefix .. ".run")
local shell_line = panto.lazy_require(prefix .. ".shell_line")

local tool = {
  name = "std.apply_patch",
  description = [[
Adds, updates, moves and deletes files. Either the whole patch applies or nothing changes. Format:
*** Begin Patch
*** Add File: PATH
+line
*** Delete File: PATH
*** Update File: PATH
*** Move to: PATH (optional)
@@ an earlier line that locates the hunk (optional)
 context
-old
+new
*** End Patch]],
  schema = { type = "object", properties = { input = { type = "string" } }, required = { "input" } },
  grammar = [[
start: "*** Begin Patch\n" section+ "*** End Patch" "\n"?
section: "*** Add File: " TEXT "\n" ("+" TEXT? "\n")*
  | "*** Delete File: " TEXT "\n"
  | "*** Update File: " TEXT "\n" ("*** Move to: " TEXT "\n")? (row+ "*** End of File\n"?)?
row: ("@@" | " " | "-" | "+") TEXT? "\n"
TEXT: /[^\n]+/]],
  fallback = true,
  replaces = "std.edit",
  is_available = function(agent, tools)
    for _, other_tool in ipairs(tools) do
      if other_tool.name == "std.edit" then
        return agent.model.edit_tool == "apply_patch"
      end
    end
    return true
  end,
  capabilities = function(input, ctx)
    return runner.list_capabilities(input.input, ctx.cwd)
  end,
  handler = function(input, ctx)
    return runner.apply_patch(input.input, ctx)
  end,
  preview = function(input, ctx)
    return runner.preview_patch(input.input, ctx)
  end,
  view = function(call)
    local paths = parser.list_paths(parser.parse_patch(tostring(call.input.input)) or {})
    local body = { { code = call.input.input, language = "diff" } }
    if call.is_error then
      body = { { text = call.output } }
    elseif call.details and call.details.files then
      body = runner.build_diff_parts(call.details.files)
      paths = {}
      for index, file in ipairs(call.details.files) do
        paths[index] = file.path
      end
    end
    return { title = "Patch " .. table.concat(paths, ", "), body = body }
  end,
}

function tool.activate()
  panto.ext.on("tool_call", function(event)
    local command = event.name == "std.shell" and event.input.command
    if type(command) == "string" and command:find "apply_?patch" then
      local patch = shell_line.extract_patch(command)
      return patch and { tool = tool, input = { input = patch } }
    end
  end)
end

return tool
