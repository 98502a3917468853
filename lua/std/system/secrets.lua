--- The process-wide registry of keys and tokens, and their redaction from messages.
local text = require "std.util.text"

local M = { MASK = "[redacted]" }

-- Anything shorter is a placeholder for a server that needs no key, and masking it would corrupt words.
local MIN_SECRET_BYTES <const> = 8

--- Complete values that stand for "no secret", in lower case and without separators.
local PLACEHOLDERS <const> = " true false yes no on off null nil none undefined empty unset unused ignored optional "
  .. "required enabled disabled auto default todo tbd na any anything whatever something local localhost nokey "
  .. "lmstudio ollama llamacpp llamafile localai koboldcpp litellm vllm textgenerationwebui apikey token string "
--- Parts of a value that make it a placeholder, if the value consists of words.
-- stylua: ignore
local PLACEHOLDER_PATTERNS <const> = {
  "your", "changeme", "changethis", "replace", "placeholder", "example", "dummy", "redacted", "^insert",
  "notneeded", "notrequired", "notused", "notset", "nokey", "keyrequired",
}
--- What documentation and development set-ups use as a password.
local SAMPLE_PASSWORD_WORDS <const> = " pass passwd password pwd pw secret token key api my some the test user username "
  .. "admin root guest postgres mysql redis foo bar baz abc dev value mypassword mysecret mytoken mysecretpassword "

---@type string[] Longest first, so that a secret which contains another is masked completely.
local registered_secrets = {}
local is_registered = {}

--- Returns whether `value` consists of words in one case, or capitalized, and separators.
---@param value string
---@return boolean
function M.is_word_like(value)
  return not value:find "[^%a_. -]" and not value:find "%l%u"
end

--- Returns whether bytes `first` to `last` of `content` are not part of a longer word or file name.
---@param content string
---@param first integer
---@param last integer
---@return boolean
function M.is_whole_word(content, first, last)
  local preceding_text = content:sub(math.max(first - 2, 1), first - 1)
  local continues_word = content:find("^%w", first) and preceding_text:find "%w$" and not preceding_text:find "^\\"
  local is_continued = content:find("^%w[%w_]", last) or content:find("^%w[.-]%w", last)
  return not continues_word and not is_continued
end

--- Returns whether `value` marks where a secret belongs, or is a key for a server that checks none.
---@param value string
---@return boolean
function M.is_placeholder(value)
  local letters = value:lower():gsub("[_. -]", "")
  if letters:find "xxxxxx" or letters:find "^s?k?x+$" or value:find "%*%*%*" then
    return true
  elseif value:find "[^%a_. -]" or #letters > 60 then
    return false
  elseif PLACEHOLDERS:find(" " .. letters .. " ", 1, true) or value:lower():find "%Ahere$" then
    return true
  end
  for _, pattern in ipairs(PLACEHOLDER_PATTERNS) do
    if letters:find(pattern) then
      return true
    end
  end
  return false
end

--- Returns whether `value` consists only of words such as "test" and "password".
---@param value string
---@return boolean
function M.is_sample_password(value)
  for word in value:gsub("(%l)(%u)", "%1_%2"):lower():gmatch "%a+" do
    if not SAMPLE_PASSWORD_WORDS:find(" " .. word .. " ", 1, true) then
      return false
    end
  end
  return true
end

--- Registers `secret` for redaction, unless it is a placeholder.
---@param secret any
function M.remember(secret)
  if type(secret) ~= "string" or #secret < MIN_SECRET_BYTES or is_registered[secret] or M.is_placeholder(secret) then
    return
  end
  is_registered[secret] = true
  registered_secrets[#registered_secrets + 1] = secret
  table.sort(registered_secrets, function(left, right)
    return #left > #right
  end)
end

---@return string[] secrets Not to be modified.
function M.list_remembered()
  return registered_secrets
end

--- Returns whether a setting or header called `name` is likely to contain a secret.
---@param name string
---@return boolean
function M.is_secret_name(name)
  for word in name:gsub("(%l)(%u)", "%1_%2"):lower():gmatch "%a+" do
    if word:find "key$" or word:find "token$" or word:find "secret" or word:find "^passw" then
      return true
    elseif word == "authorization" or word == "cookie" or word:find "^credential" then
      return true
    end
  end
  return false
end

---@param message string
---@param secret string
---@return string
local function redact_secret(message, secret)
  local fragments = {}
  local copied_bytes = 0
  local first = text.find(message, secret)
  while first do
    local last = first + #secret - 1
    if not M.is_word_like(secret) or M.is_whole_word(message, first, last) then
      fragments[#fragments + 1] = message:sub(copied_bytes + 1, first - 1)
      copied_bytes = last
    end
    first = text.find(message, secret, last + 1)
  end
  if copied_bytes == 0 then
    return message
  end
  fragments[#fragments + 1] = message:sub(copied_bytes + 1)
  return table.concat(fragments, M.MASK)
end

--- Masks the registered secrets in `message`. A masker also detects unregistered ones.
---@param message string
---@return string
function M.redact(message)
  for _, secret in ipairs(registered_secrets) do
    message = redact_secret(message, secret)
  end
  return message
end

--- Returns whether an edit adds a mask to a file that contains a secret, which would overwrite the secret.
---@param content string
---@param old string The part of `content` that is replaced.
---@param new string
---@return boolean
function M.writes_mask(content, old, new)
  return text.count(new, M.MASK) > text.count(old, M.MASK) and M.redact(content) ~= content
end

--- Like `redact`, but also masks the password and query of each URL. Use it to display a setting.
---@param setting string
---@return string
function M.redact_setting(setting)
  setting = M.redact(setting):gsub("://[^/%s]*@", "://" .. M.MASK .. "@")
  return (setting:gsub("://%S+", function(url)
    return (url:gsub("%?.*", "?" .. M.MASK, 1))
  end))
end

return M
