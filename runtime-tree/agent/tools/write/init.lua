--- Creates a file or replaces its content, keeping its BOM and line endings.
local prefix = ...
local panto = require "panto"
local runner = panto.lazy_require(prefix .. ".run")

local ALIASES <const> = {
  path = { "file_path", "filePath", "target_file", "file", "filename" },
  content = { "contents", "file_text", "text" },
}

---@param input table
---@return table
local function normalize_input(input)
  return panto.schema.rename_fields(input, ALIASES)
end

return {
  name = "std.write",
  description = "Writes a whole file, creating its directories. Do not use it to change part of a file.",
  schema = {
    type = "object",
    properties = { path = { type = "string", minLength = 1 }, content = { type = "string" } },
    required = { "path", "content" },
  },
  normalize_input = normalize_input,
  capabilities = function(input, ctx)
    return { "fs:write:" .. panto.path.resolve(input.path, ctx.cwd) }
  end,
  handler = function(input, ctx)
    return runner.write_file(input, ctx)
  end,
  preview = function(input, ctx)
    return runner.preview_write(input, ctx)
  end,
  view = function(call)
    local input = normalize_input(call.input)
    local path = tostring(input.path or "")
    local details = call.details or {}
    local part = { code = input.content, path = path }
    if call.is_error then
      part = { text = call.output }
    elseif details.old then
      local new = details.new or input.content
      part = { diff = { path = path, old = details.old, new = new, line = details.line or 1 } }
    end
    return { title = "Write " .. path, body = { part } }
  end,
}
