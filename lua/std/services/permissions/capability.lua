--- Parses capability strings such as `fs:read:/data/x`.
local paths = require "std.system.path"
local text = require "std.util.text"

local M = {}

--- A capability that does not have the form `CLASS:ACTION:SUBJECT` has only `text`.
---@class panto.Capability
---@field text string
---@field class? string For example `fs`.
---@field action? string For example `read`.
---@field kind? string `CLASS:ACTION`.
---@field subject string For example a path, a shell line or a host. Nil if `kind` is.

---@param capability_text string
---@return panto.Capability
function M.parse(capability_text)
  local kind, class, action, subject = capability_text:match "^((%a+):(%a+)):(.*)$"
  return { text = capability_text, kind = kind, class = class, action = action, subject = subject }
end

--- Returns a capability of the same class and action as `capability`, for `subject`.
---@param capability panto.Capability
---@param subject string
---@return panto.Capability
function M.replace_subject(capability, subject)
  local kind = capability.kind
  return {
    text = kind .. ":" .. subject,
    kind = kind,
    class = capability.class,
    action = capability.action,
    subject = subject,
  }
end

---@param capability panto.Capability
---@return boolean
function M.is_file_access(capability)
  return capability.kind == "fs:read" or capability.kind == "fs:write"
end

--- Parses `capability_text` into the form that rules match, with a path resolved and a host in lower case.
---@param capability_text any
---@param cwd string
---@return panto.Capability? capability
---@return string? err
function M.parse_normalized(capability_text, cwd)
  if type(capability_text) ~= "string" or text.find(capability_text, "\0") then
    return nil, "a capability must be a string with no NUL byte"
  end
  local capability = M.parse(capability_text)
  local subject = capability.subject
  if M.is_file_access(capability) and not subject:find "^%*" then
    local real_path = paths.resolve(subject, cwd)
    if real_path ~= subject and paths.resolve(real_path) ~= real_path then
      return nil, subject .. ": too many levels of symlinks"
    end
    return M.replace_subject(capability, real_path)
  elseif capability.kind == "net:fetch" or capability.kind == "net:private" then
    return M.replace_subject(capability, (subject:lower():gsub("%.$", "")))
  end
  return capability
end

return M
