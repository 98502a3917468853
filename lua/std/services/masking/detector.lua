--- Finds secrets by their shape alone: token formats, private keys, URL passwords and assignments to secret names.
local bytes = require "panto.kernel.bytes"
local names = require "std.services.masking.names"
local private_keys = require "std.services.masking.private_keys"
local regex = require "panto.kernel.regex"
local secrets = require "std.system.secrets"
local tables = require "std.util.tables"
local values = require "std.services.masking.values"

local M = {}

--- An inclusive range of bytes.
---@class panto.SecretSpan
---@field first integer
---@field last integer

local MAX_LOOKBACK_BYTES <const> = 100
local MAX_RESCAN_BYTES <const> = 512

---@class panto.SecretRule
---@field pattern string
---@field prefixes string[] Every match of `pattern` starts with one of these.
---@field select? fun(text: string, match: panto.SecretSpan): panto.SecretSpan? Returns the secret within a match, if it has one.

---@param text string
---@param offset integer
---@return string
local function get_preceding_text(text, offset)
  return text:sub(math.max(offset - MAX_LOOKBACK_BYTES, 1), offset - 1)
end

---@param encoded string
---@return string?
local function decode_base64(encoded)
  return (bytes.decode_base64url((encoded:gsub("[+/]", { ["+"] = "-", ["/"] = "_" }))))
end

--- Documentation marks made-up credentials with the word EXAMPLE, or encodes a sentence.
---@param value string
---@return boolean
local function is_example(value)
  local is_encoded_sentence = (decode_base64(value) or ""):find "^%a+ [%a ]+$" ~= nil
  return value:lower():find("example", 1, true) ~= nil or is_encoded_sentence or secrets.is_placeholder(value)
end

---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_token(text, match)
  local token = text:sub(match.first, match.last)
  -- The prefixes that start with "A" consist of base64 characters, so they occur in encoded data.
  local is_inside_base64 = token:find "^A"
    and text:sub(math.max(match.first - 8, 1), match.first - 1):find "[%w+/][%w+/]$"
  return not is_inside_base64 and not is_example(token) and match or nil
end

--- For a prefix that also starts ordinary identifiers.
---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_random_token(text, match)
  local is_inside_word = get_preceding_text(text, match.first):find "[^\\][%w_-]$"
  local token = text:sub(match.first, match.last)
  local has_long_run = token:find "%d" and token:find(("%w"):rep(16))
  local is_token = has_long_run
    or values.is_random(token)
    or token:find "^sk%-ant%-%l+%d%d%-"
    or token:find "^sk%-proj%-"
  return is_token and not is_inside_word and select_token(text, match) or nil
end

--- Returns the range of the capture of `pattern`, which has the form `()(...)`, and the captured value.
---@param text string
---@param match panto.SecretSpan
---@param pattern string
---@return panto.SecretSpan span
---@return string value
local function capture_value(text, match, pattern)
  local offset, value = text:sub(match.first, match.last):match(pattern)
  local first = match.first + offset - 1
  return { first = first, last = first + #value - 1 }, value
end

--- Returns the name that contains `offset`, and the text before that name.
---@param text string
---@param offset integer
---@return string name
---@return string preceding_text
local function get_name_at(text, offset)
  local preceding_text = get_preceding_text(text, offset)
  local head_length = #preceding_text:reverse():match "^[%w_]*"
  local name_head = preceding_text:sub(#preceding_text - head_length + 1)
  return name_head .. text:match("^[%w_-]*", offset), preceding_text:sub(1, #preceding_text - head_length)
end

--- `NAME=value` as in an environment listing or a dotenv file.
---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_variable_value(text, match)
  local name, preceding_text = get_name_at(text, match.first)
  local span, value = capture_value(text, match, "=[\"']?()(.-)[\"']?$")
  local kind = names.classify_name(name)
  if not (kind and values.is_secret(kind, value)) then
    return nil
  elseif values.is_random(value) then
    return (kind ~= "key" or name:find "_") and span or nil
  end
  local line_prefix = preceding_text:match("[^\n\r%z]*$"):gsub("export $", ""):gsub("declare %-x $", "")
  local starts_line = line_prefix:find "^[+-]?$" or line_prefix:find "^%S+[:-]$" or line_prefix:find "^ *%d+\t$"
  local ends_line = match.last == #text or text:find("^[\r\n%z]", match.last + 1)
  local is_code = value:find "[$(]" or value:find "^[%u_]+$" or value:find "^[%a_]+%.[%a_.]+$"
  local is_sample = secrets.is_sample_password(value) or (not name:find "_" and value:find "^%l+$" and #value < 8)
  if starts_line and ends_line and kind ~= "key" and not is_code and not is_sample then
    return span
  end
end

--- A random value under a secret name in INI, JSON, YAML, TOML or source syntax.
---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_setting_value(text, match)
  local name = get_name_at(text, match.first)
  local span, value = capture_value(text, match, "[=:][ \t]*\\?[\"']?()([^\"' \t\\]*)")
  local is_call = text:find("^[(<[]", match.last + 1)
  local is_credential = names.is_credential(name) and values.is_random(value) and values.is_secret("token", value)
  if is_credential and not is_call and not is_example(value) then
    return span
  end
end

---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_url_password(text, match)
  local span, password = capture_value(text, match, "^://[^:]*:()(.*)@")
  local unescaped_part = password:gsub("%%%x%x", "")
  if not values.is_literal(password) or secrets.is_sample_password(password) or password:find "^%$" then
    return nil
  end
  local is_mixed = unescaped_part:find "%d" or unescaped_part:find "%l%u" or secrets.is_word_like(password)
  if is_mixed and values.is_distinctive(unescaped_part) then
    return span
  end
end

--- The base64 form of `user:password`, as in Docker's and npm's settings and in HTTP Basic authentication.
---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_basic_credentials(text, match)
  local span, encoded = capture_value(text, match, '[ "=]()([%w+/]+=*)$')
  local decoded = decode_base64(encoded)
  local password = decoded and decoded:match "^%g+:(%g+)$"
  if password and values.is_distinctive(password) and not secrets.is_sample_password(password) then
    return span
  end
end

---@param text string
---@param match panto.SecretSpan
---@return panto.SecretSpan?
local function select_last_word(text, match)
  local span, value = capture_value(text, match, "%s()(%S+)$")
  if values.is_random(value) and values.is_literal(value) and not is_example(value) then
    return span
  end
end

---@type panto.SecretRule[]
local RULES <const> = {
  { pattern = private_keys.MARKER_PATTERN, prefixes = { "PRIV" } },
  {
    pattern = table.concat({
      [[gh[pousr]_[A-Za-z0-9]{30,}]],
      [[github_pat_[A-Za-z0-9_]{40,}]],
      [[glpat-[\w-]{20,}(?:\.\w+\.\w+)?]],
      [[(?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{18,}]],
      [=[[sr]k_(?:live|test)_[A-Za-z0-9]{16,}]=],
      [[A[KS]IA[A-Z0-9]{16}\b]],
      [[AIza[\w-]{35}]],
      [[GOCSPX-[\w-]{24,}]],
      [[ya29\.[\w.-]{30,}]],
      [[npm_[A-Za-z0-9]{36,}]],
      [[pypi-Ag[\w-]{30,}]],
      [[SG\.[\w-]{22}\.[\w-]{40,}]],
      [[dop_v1_[a-f0-9]{64}]],
      [[shpat_[a-fA-F0-9]{32}]],
      [[AGE-SECRET-KEY-1[A-Z0-9]{58}]],
      [[eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}]],
    }, "|"),
    -- stylua: ignore
    prefixes = {
      "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_p", "glpat", "xox", "xapp", "sk_", "rk_", "AKIA", "ASIA", "AIza",
      "GOCS", "ya29", "npm_", "pypi-", "SG.", "dop_", "shpat", "AGE-", "eyJ",
    },
    select = select_token,
  },
  {
    pattern = [[sk-[\w-]{20,}|(?:hf_|gsk_|xai-|whsec_)[A-Za-z0-9]{30,}|hvs\.[\w-]{24,}]],
    prefixes = { "sk-", "hf_", "gsk_", "xai-", "whsec", "hvs." },
    select = select_random_token,
  },
  {
    pattern = [[(?:KEY|TOKEN|SECRET|PASS|_PWD)[A-Z0-9_]{0,40}=(?:"[^"\r\n]+"|'[^'\r\n]+'|[^\s"'\x00]+)]],
    prefixes = { "KEY", "TOKEN", "SECRET", "PASS", "_PWD" },
    select = select_variable_value,
  },
  {
    pattern = [[(?:KEY|TOKEN|SECRET|PASS|oken|ecret|assw|[_-]key|iKey|ikey)\w{0,20}\\?["']?[ \t]*[=:][ \t]*\\?["']?]]
      .. [[[\w+/.~!@#%^*-]{24,}=*]],
    -- The upper-case prefixes are those of the previous rule.
    prefixes = { "oken", "ecret", "assw", "_key", "-key", "iKey", "ikey" },
    select = select_setting_value,
  },
  { pattern = [[://[^\s:/@"'<>]*:[^\s/"'<>\\]+@]], prefixes = { "://" }, select = select_url_password },
  {
    pattern = [[(?:"auth": ?"|_auth ?= ?"?|Basic )[A-Za-z0-9+/]{12,}=*]],
    prefixes = { '"auth"', "_auth", "Basic" },
    select = select_basic_credentials,
  },
  { pattern = [[Bearer [\w.~+/-]{20,}=*]], prefixes = { "Bearer" }, select = select_last_word },
}

---@class panto.SecretDetector
---@field private pattern_set panto.kernel.PatternSet
---@field private prefix_set? panto.kernel.LiteralSet
---@field private prefixes string[]
local Detector = {}
Detector.__index = Detector

--- Appends the secrets in `text` to `spans`.
---@param text string
---@param spans panto.SecretSpan[]
---@return integer? open_key_offset Where the marker of a private key is that more input could continue.
function Detector:add_spans(text, spans)
  local open_key_offset
  local previous_marker_end = 1
  local first, last, rule_index = self.pattern_set:find(text)
  while first do
    local match = { first = first, last = last }
    local select_secret = RULES[rule_index].select
    local next_offset
    if select_secret then
      local span = select_secret(text, match)
      spans[#spans + 1] = span
      -- A rejected match may contain another, such as a URL in the value of a variable.
      next_offset = span and span.last + 1 or math.max(first + 1, last - MAX_RESCAN_BYTES)
    else
      local is_open
      next_offset, is_open = private_keys.add_spans(text, match, previous_marker_end, spans)
      previous_marker_end = next_offset
      open_key_offset = is_open and first or nil
    end
    first, last, rule_index = self.pattern_set:find(text, next_offset)
  end
  return open_key_offset
end

--- Returns whether more input could turn part of `line` into a match.
---@param line string
---@return boolean
function Detector:has_prefix(line)
  self.prefix_set = self.prefix_set or regex.create_literal_set(self.prefixes)
  return self.prefix_set:find(line) ~= nil
end

---@return panto.SecretDetector
function M.new()
  local patterns = {}
  local prefixes = {}
  for index, rule in ipairs(RULES) do
    patterns[index] = rule.pattern
    tables.extend(prefixes, rule.prefixes)
  end
  return setmetatable({ pattern_set = regex.create_pattern_set(patterns, prefixes), prefixes = prefixes }, Detector)
end

return M
