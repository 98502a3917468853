--- Decides from `[extensions] allow` and `deny` whether an entry is activated.
local lazy_require = require "std.util.lazy_require"
local text = require "std.util.text"
local entry_patterns = lazy_require "std.extensions.entry_patterns"

local M = {}

--- The entry that adopts the deny rules of other agents, which an untrusted project must not turn off.
M.COMPAT_ENTRY = "std.compat"

---@class panto.EntryRule
---@field pattern string
---@field allow boolean
---@field layer panto.Layer
---@field segments string[]
---@field priority integer[] Compared lexicographically; the highest wins.

---@param layer panto.Layer
---@param key "allow"|"deny"
---@return any[]
local function get_patterns(layer, key)
  local settings = layer.values.extensions
  if type(settings) == "table" and type(settings[key]) == "table" then
    return settings[key]
  end
  return {}
end

--- Returns the rules of all layers, from the lowest priority to the highest.
---@param layers panto.Layer[]
---@return panto.EntryRule[]
function M.collect_rules(layers)
  local rules = {}
  for layer_index, layer in ipairs(layers) do
    for key_index, key in ipairs { "allow", "deny" } do
      for _, pattern in ipairs(get_patterns(layer, key)) do
        if type(pattern) == "string" then
          local segments = text.split(pattern, ".")
          local literal_count, double_wildcard_count = entry_patterns.count_segment_kinds(segments)
          table.insert(rules, {
            pattern = pattern,
            allow = key == "allow",
            layer = layer,
            segments = segments,
            priority = { layer_index, literal_count, #segments, -double_wildcard_count, key_index, #rules },
          })
        end
      end
    end
  end
  if rules[2] then
    table.sort(rules, entry_patterns.has_lower_priority)
  end
  return rules
end

--- An untrusted project's rules can neither allow what the user's rules deny, nor deny the user's own entries.
---@param rules panto.EntryRule[]
---@param name string
---@param is_user_entry boolean
---@return boolean is_allowed
---@return panto.EntryRule? rule Nil if no rule matches.
function M.decide_activation(rules, name, is_user_entry)
  if not rules[1] then
    return true, nil
  end
  local segments = text.split(name, ".")
  local winner, trusted_winner
  for _, rule in ipairs(rules) do
    if entry_patterns.matches_segments(rule.segments, segments) then
      winner = rule
      if rule.layer.rules_trusted then
        trusted_winner = rule
      end
    end
  end
  if is_user_entry or name == M.COMPAT_ENTRY or (trusted_winner and not trusted_winner.allow) then
    winner = trusted_winner
  end
  return not winner or winner.allow, winner
end

return M
