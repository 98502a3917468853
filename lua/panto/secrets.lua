--- Masks secrets in tool results, sessions, notices and errors.
local masking_api = require "std.workspace.masking_api"
local secrets = require "std.system.secrets"

---@class panto.api.secrets
local M = {
  remember = secrets.remember,
  redact = secrets.redact,
  writes_mask = secrets.writes_mask,
  is_secret_name = secrets.is_secret_name,
  get_masker = masking_api.get_masker,
  --- The text `[redacted]`, which replaces each secret.
  ---@type string
  MASK = secrets.MASK,
}

return M
