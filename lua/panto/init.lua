--- The table that `require "panto"` returns. Each module below is a field of it, and is loaded on first use.
local host = require "panto.kernel.host"
local lazy_require = require "std.util.lazy_require"
local public_api = require "std.workspace.public_api"

---@class panto
---@field ext panto.api.ext
---@field Config panto.api.config
---@field async panto.api.async
---@field fs panto.api.fs
---@field path panto.api.path
---@field editing panto.api.editing
---@field search panto.api.search
---@field proc panto.api.proc
---@field http panto.api.http
---@field oauth panto.api.oauth
---@field sse panto.api.sse
---@field jsonrpc panto.api.jsonrpc
---@field blocks panto.api.blocks
---@field html panto.api.html
---@field json panto.api.json
---@field toml panto.api.toml
---@field yaml panto.api.yaml
---@field schema panto.api.schema
---@field text panto.api.text
---@field message panto.api.message
---@field content panto.api.content
---@field secrets panto.api.secrets
---@field policy panto.api.policy
---@field sandbox panto.api.sandbox
---@field snapshots panto.api.snapshots
---@field testing panto.api.testing
local M = {
  agent = public_api.create_agent,
  request_completion = public_api.request_completion,
  lazy_require = lazy_require,
  --- The version of panto.
  ---@type string
  version = host.version,
}

local MODULE_NAMES <const> = {
  ext = "panto.ext",
  Config = "panto.config",
  async = "panto.async",
  fs = "panto.fs",
  path = "panto.path",
  editing = "panto.editing",
  search = "panto.search",
  proc = "panto.proc",
  http = "panto.http",
  oauth = "panto.oauth",
  sse = "panto.sse",
  jsonrpc = "panto.jsonrpc",
  blocks = "panto.blocks",
  html = "panto.html",
  json = "panto.json",
  toml = "panto.toml",
  yaml = "panto.yaml",
  schema = "panto.schema",
  text = "panto.text",
  message = "panto.message",
  content = "panto.content",
  secrets = "panto.secrets",
  policy = "panto.policy",
  sandbox = "panto.sandbox",
  snapshots = "panto.snapshots",
  testing = "panto.testing",
}

return setmetatable(M, {
  __index = function(_, name)
    if MODULE_NAMES[name] then
      M[name] = require(MODULE_NAMES[name])
    end
    return rawget(M, name)
  end,
})
