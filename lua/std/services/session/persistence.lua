--- Creates persistent sessions, and names their files: `<data>/sessions/<directory>/<id>.jsonl`.
local bytes = require "panto.kernel.bytes"
local directories = require "std.system.directories"
local logs = require "std.services.session.log"
local paths = require "std.system.path"
local sessions = require "std.services.session"

local M = {}

---@return string
function M.get_root_directory()
  return directories.get_data_directory() .. "/sessions"
end

---@param cwd string
---@return string
function M.get_session_directory(cwd)
  cwd = paths.resolve(cwd)
  local name = paths.basename(cwd):gsub("[^%w_-]", "_"):sub(1, 40)
  return ("%s/%s-%s"):format(M.get_root_directory(), name, bytes.compute_sha256(cwd):sub(1, 12))
end

---@param session panto.Session
---@return panto.Session
function M.attach_log(session)
  session.log =
    logs.new(("%s/%s.jsonl"):format(M.get_session_directory(session.header.cwd), session.id), session.header)
  return session
end

--- Creates a persistent session. Its file is created with its first message.
---@param cwd string
---@return panto.Session
function M.create_session(cwd)
  return M.attach_log(sessions.new(cwd))
end

return M
