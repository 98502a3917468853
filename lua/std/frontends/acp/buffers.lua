--- Shows the model the editor's unsaved changes, and keeps file tools from changing a file underneath them.
local async = require "std.system.async"
local bytes = require "panto.kernel.bytes"
local fs = require "std.system.fs"
local json = require "std.json"
local masking = require "std.agent.masking"
local paths = require "std.system.path"
local text = require "std.util.text"
local versions = require "std.agent.editing.version"

local M = {}

local MAX_FILE_BYTES <const> = 1 << 20
local REQUEST_TIMEOUT_MS <const> = 10000
local HOOK_OWNER <const> = "the editor"

---@class panto.AcpBuffers
---@field package updates panto.AcpUpdates
---@field package registry panto.Registry
---@field package saved_digests table<string, table<string, true>> By path, the versions that were seen on the disk.
local Buffers = {}
Buffers.__index = Buffers

--- Editors may return a buffer without its BOM, its carriage returns or its last newline.
---@param content string
---@return string
local function normalize_content(content)
  local normalized_content = content:gsub("^\xEF\xBB\xBF", ""):gsub("\r\n", "\n")
  return normalized_content:sub(-1) == "\n" and normalized_content or normalized_content .. "\n"
end

---@async
---@private
---@param method string
---@param path string
---@param content? string
---@return any result
---@return boolean is_successful
function Buffers:send_request(method, path, content)
  local is_finished, result, err = async.timeout(REQUEST_TIMEOUT_MS, function()
    return self.updates.peer:request(method, { sessionId = self.updates.session_id, path = path, content = content })
  end)
  return result, is_finished and not err
end

--- Returns the editor's text of `path` if it has unsaved changes. A buffer that equals an earlier version on the disk
--- has none: the editor has only not reloaded the file yet.
---@async
---@private
---@param path string
---@return string? buffer
---@return string? saved_content
function Buffers:read_unsaved_buffer(path)
  local content = fs.kind(path) == "file" and fs.read(path, MAX_FILE_BYTES)
  if not (content and utf8.len(content) and utf8.len(path)) or content:find("\0", 1, true) then
    return nil
  end
  local digests = self.saved_digests[path] or {}
  self.saved_digests[path] = digests
  digests[bytes.compute_sha256(normalize_content(content))] = true
  local result = self:send_request("fs/read_text_file", path)
  local buffer = json.is_object(result) and result.content
  if type(buffer) ~= "string" or digests[bytes.compute_sha256(normalize_content(buffer))] then
    return nil
  end
  return buffer, content
end

--- Appends the unsaved changes of a file to the result of reading it.
---@async
---@package
---@param event panto.Event
---@param ctx panto.Context
---@return { output: string }?
function Buffers:extend_read_result(event, ctx)
  if event.name ~= "std.read" or event.is_error then
    return nil
  end
  local path = paths.resolve(event.input.path, ctx.cwd)
  local buffer, saved_content = self:read_unsaved_buffer(path)
  if not (buffer and saved_content) then
    return nil
  end
  local function redact(content)
    return masking.get_masker(ctx.agent):redact(content, path)
  end
  saved_content = normalize_content(saved_content)
  local messages = { { role = "tool", content = { { type = "text", text = redact(saved_content) } } } }
  local version = versions.compute_version(saved_content)
  local diff = versions.format_change(version, normalize_content(buffer), messages, redact)
  return { output = event.output .. "\n[The user's editor has these unsaved changes to the file:]\n" .. diff }
end

--- Asks the user whether to save the buffer of `path`. Returns the reason that the file must not be changed, or nil.
---@async
---@private
---@param path string
---@param ctx panto.Context
---@return string?
function Buffers:save_buffer(path, ctx)
  local buffer = self:read_unsaved_buffer(path)
  if not buffer then
    return nil
  end
  local question = ("%s has unsaved changes. Save them, so that panto can change the file?"):format(paths.display(path))
  if self.updates.features.writes_files and ctx.ui.confirm(question) then
    -- The user may have typed more while the question was open.
    buffer = self:read_unsaved_buffer(path)
    if not buffer or select(2, self:send_request("fs/write_text_file", path, buffer)) then
      return nil
    end
  end
  return ("%s has unsaved changes. Ask the user to save or discard them first."):format(path)
end

--- Blocks a call that would write a file whose unsaved changes the user does not save.
---@async
---@package
---@param event panto.Event
---@param ctx panto.Context
---@return { block: string }?
function Buffers:check_call(event, ctx)
  local tool = self.registry:get_item("tool", event.name) --[[@as panto.Tool?]]
  local capabilities = tool and tool.capabilities
  if type(capabilities) == "function" then
    capabilities = select(2, pcall(capabilities, event.input, ctx))
  end
  for _, capability in ipairs(type(capabilities) == "table" and capabilities or {}) do
    local path = text.starts_with(tostring(capability), "fs:write:/") and capability:sub(#"fs:write:" + 1)
    local reason = path and self:save_buffer(path, ctx)
    if reason then
      return { block = reason }
    end
  end
  return nil
end

---@param registry panto.Registry
---@param updates panto.AcpUpdates
function M.register_hooks(registry, updates)
  local buffers = setmetatable({ updates = updates, registry = registry, saved_digests = {} }, Buffers)
  local options = { quiet = true, timeout_ms = math.huge }
  ---@async
  registry:add_hook("tool_call", function(event, ctx)
    return buffers:check_call(event, ctx)
  end, options, HOOK_OWNER)
  ---@async
  registry:add_hook("tool_result", function(event, ctx)
    return buffers:extend_read_result(event, ctx)
  end, options, HOOK_OWNER)
end

return M
