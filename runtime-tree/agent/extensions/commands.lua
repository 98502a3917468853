--- Registers a slash command for each Markdown file in the commands/ directory of each layer.
local panto = require "panto"

---@param hint any The `argument-hint` field.
---@return string?
local function format_argument_hint(hint)
  -- YAML parses `[file]` as a list.
  if type(hint) == "table" then
    return ("[%s]"):format(hint[1] or "")
  end
  return hint and tostring(hint)
end

return {
  name = "std.commands",
  activate = function()
    for name, document in pairs(panto.content.list_documents "commands") do
      local description = document.fields.description
      if type(description) ~= "string" then
        description = document.body
      end
      panto.ext.register_command {
        name = name,
        description = panto.text.summary(description, 100),
        arguments = format_argument_hint(document.fields["argument-hint"]),
        -- Text in a project is untrusted, so it must not replace /permissions or /undo.
        fallback = true,
        handler = function(arguments, ctx)
          ctx.send(panto.content.expand_document(document, arguments, ctx))
        end,
      }
    end
  end,
}
