--- Adds the rule files of the user and the project to the system prompt, and those of a subdirectory to the result of
--- the first tool call that touches it.
local prefix = ...
local panto = require "panto"
local nested = panto.lazy_require(prefix .. ".nested")

--- Returns the prompt sections of `documents` and of the files that they import.
---@param documents panto.Document[]
---@param ctx panto.Context
---@return string
local function format_rules(documents, ctx)
  for _, document in ipairs(documents) do
    if document.body:find("@", 1, true) then
      documents = panto.content.resolve_imports(documents, ctx)
      break
    end
  end
  local sections = {}
  for index, document in ipairs(documents) do
    sections[index] = ("# Instructions from %s\n\n%s"):format(document.path, document.body)
  end
  return table.concat(sections, "\n\n")
end

return {
  name = "std.rules",
  activate = function()
    local scoped_rules = {}
    panto.ext.on("system_prompt", function(_, ctx)
      local documents = {}
      scoped_rules = {}
      for _, document in ipairs(panto.content.list_rules(ctx.cwd)) do
        table.insert(document.path_patterns and scoped_rules or documents, document)
      end
      return format_rules(documents, ctx)
    end)

    -- The capabilities of the running calls, by agent and call id.
    local running_calls = setmetatable({}, { __mode = "k" })
    panto.ext.on("tool_start", function(event, ctx)
      local calls = running_calls[ctx.agent] or {}
      running_calls[ctx.agent] = calls
      -- The model does not see the result of a nested call, so its capabilities count toward the outer call.
      local capabilities = event.nested and calls[event.parent_id] or {}
      for _, capability in ipairs(event.capabilities or {}) do
        table.insert(capabilities, capability)
      end
      calls[event.id] = capabilities
    end)
    panto.ext.on("tool_result", function(event, ctx)
      local calls = running_calls[ctx.agent] or {}
      local capabilities = calls[event.id]
      calls[event.id] = nil
      if event.nested or not (capabilities and capabilities[1]) then
        return nil
      end
      local sections = { event.output }
      for _, document in ipairs(nested.take_new_rules(capabilities, scoped_rules, ctx)) do
        local section = panto.secrets.get_masker(ctx):redact(format_rules({ document }, ctx))
        panto.content.retain_text(ctx, document.path, section)
        table.insert(sections, section)
      end
      return sections[2] and { output = table.concat(sections, "\n\n") }
    end)
  end,
}
