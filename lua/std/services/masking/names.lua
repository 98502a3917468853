--- Classifies the name of a variable or configuration key by how likely its value is to be a secret.

local M = {}

--- "password" and "token" name a secret outright; a "key" may also be an ordinary identifier.
---@alias panto.SecretNameKind "password"|"token"|"key"

---@param list string Separated by whitespace.
---@return table<string, true>
local function parse_set(list)
  local set = {}
  for word in list:gmatch "%S+" do
    set[word] = true
  end
  return set
end

--- As the last word, these describe a secret instead of holding one: TOKEN_URL, PASSWORD_FILE.
local METADATA_SUFFIXES <const> = parse_set [[
  address alg algorithm alias arn audience backend bits bytes cache callback class cmd command count days dir
  directory domain duration email enabled encoding endpoint env expiration expires expiry field file filename format
  header helper host id ids issuer label len length lifetime limit location manager max method min minutes mode model
  name param path pattern policy port prefix prompt provider ref regex region required scheme scope scopes seconds
  server size sock socket source storage store strategy suffix table timeout ttl type uri url user username var version
]]
--- Before "key" or "token", these make an identifier or a public value.
local PUBLIC_QUALIFIERS <const> = parse_set [[
  bos cache cancellation continuation eos foreign gpg hash hot idempotency index lookup max meta next object pad page
  pagination partition prefix primary pub public publishable range routing shard site sort ssh storage unique unk
]]
local SECRET_KEY_QUALIFIERS <const> =
  parse_set "access account admin api app auth client encryption license master private secret signing subscription"
local CREDENTIAL_TOKEN_QUALIFIERS <const> = parse_set "access api auth bearer bot private refresh secret session"
local AMBIGUOUS_LAST_WORDS <const> = parse_set "auth authorization cookie dsn pat salt webhook"

---@param words string[]
---@param index integer
---@return panto.SecretNameKind?
local function classify_word(words, index)
  local word = words[index]
  local previous_word = words[index - 1]
  local is_last = index == #words
  if word:find "passwo?r?ds?$" or word == "passphrase" then
    return "password"
  elseif word == "pass" or word == "pwd" then
    return is_last and previous_word and "password" or nil
  elseif word:find "secrets?$" or word == "apikey" or word == "secretkey" or word == "accesskey" then
    return "token"
  elseif PUBLIC_QUALIFIERS[previous_word] then
    return nil
  elseif word:find "token$" or (word == "key" and SECRET_KEY_QUALIFIERS[previous_word]) then
    return "token"
  elseif word == "key" or word == "keys" or word:find "^credentials?$" or (is_last and AMBIGUOUS_LAST_WORDS[word]) then
    return "key"
  end
end

---@param name string
---@return panto.SecretNameKind? kind Nil if `name` does not name a secret.
function M.classify_name(name)
  local words = {}
  for word in name:gsub("(%l)(%u)", "%1_%2"):lower():gmatch "%a+" do
    words[#words + 1] = word
  end
  if words[#words] == "url" and words[#words - 1] == "webhook" then
    return "key"
  elseif METADATA_SUFFIXES[words[#words]] then
    return nil
  end
  local kind
  for index = 1, #words do
    local word_kind = classify_word(words, index)
    if word_kind == "key" then
      kind = kind or word_kind
    elseif word_kind then
      kind = word_kind
    end
  end
  return kind
end

--- Returns whether `name` names a credential in any context, unlike `ClientToken` or `LockToken`.
---@param name string
---@return boolean
function M.is_credential(name)
  local letters = name:lower():gsub("%A", "")
  local qualifier = letters:match "^(.*)token$"
  if not qualifier then
    return M.classify_name(name) ~= "key" and M.classify_name(name) ~= nil and letters:find "[dty]$" ~= nil
  end
  for word in pairs(CREDENTIAL_TOKEN_QUALIFIERS) do
    if qualifier:sub(-#word) == word then
      return true
    end
  end
  return qualifier == ""
end

return M
