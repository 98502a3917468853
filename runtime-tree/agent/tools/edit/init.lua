--- Replaces text in a file, leaving every other byte as it was.
local prefix = ...
local panto = require "panto"
local runner = panto.lazy_require(prefix .. ".run")

local ALIASES <const> = {
  path = { "file_path", "filePath", "target_file", "file", "filename" },
  old_text = { "old_string", "oldString", "old_str", "oldText" },
  new_text = { "new_string", "newString", "new_str", "newText" },
  replace_all = { "replaceAll" },
}

---@param input table
---@return table
local function normalize_input(input)
  return panto.schema.rename_fields(input, ALIASES)
end

return {
  name = "std.edit",
  description = "Replaces old_text with new_text in a file. old_text must occur exactly once, unless replace_all is set.",
  schema = {
    type = "object",
    properties = {
      path = { type = "string", minLength = 1 },
      old_text = { type = "string", minLength = 1 },
      new_text = { type = "string" },
      replace_all = { type = "boolean" },
    },
    required = { "path", "old_text", "new_text" },
  },
  normalize_input = normalize_input,
  capabilities = function(input, ctx)
    local path = panto.path.resolve(input.path, ctx.cwd)
    return { "fs:read:" .. path, "fs:write:" .. path }
  end,
  handler = function(input, ctx)
    return runner.edit_file(input, ctx)
  end,
  preview = function(input, ctx)
    return runner.preview_edit(input, ctx)
  end,
  view = function(call)
    local input = normalize_input(call.input)
    local path = tostring(input.path or "")
    local change = call.details or { old = input.old_text, new = input.new_text }
    local diff = { path = path, old = change.old, new = change.new, line = change.line }
    return { title = "Edit " .. path, body = { call.is_error and { text = call.output } or { diff = diff } } }
  end,
}
