--- The policy engine: evaluates capabilities such as `fs:read:/data/x` against a grant. It performs no I/O.
local glob = require "std.util.glob"
local tables = require "std.util.tables"
local text = require "std.util.text"

---@class panto.policy
local M = {}

local GRANT_FIELDS <const> = { "ask", "deny", "grant" }
local MAX_SUMMARY_BYTES <const> = 300

---@class panto.Grant
---@field grant? string[] The patterns of what is allowed. Anything else is denied.
---@field ask? string[] The classes, such as `fs` or `fs:write`, that ask where they would be denied; `*` is all.
---@field deny? string[] The patterns that override every grant and never ask.

---@class panto.Decision
---@field action "allow"|"deny"|"ask" The strictest result for the capabilities.
---@field capability? string The capability that determined `action`; nil for an empty list.
---@field reason string A sentence that explains `action`.
---@field rule? string The pattern that matched `capability`, if one did.

--- Patterns indexed by their leading directories, so that a path is tested only against those along it.
---@class panto.PatternTree
---@field [integer] string The patterns of this node and its descendants.
---@field matchers? { pattern: string, matches: fun(capability: string): boolean }[]
---@field children? table<string, panto.PatternTree>

--- Sets `matchers` and `children`. That is deferred until a capability reaches `node`, which is rare for most nodes.
---@param node panto.PatternTree
---@param offset integer Where the part of the patterns below `node` starts.
local function index_node(node, offset)
  local matchers = {}
  local children = {}
  for _, pattern in ipairs(node) do
    local segment = pattern:match("^[^*$/]*/", offset)
    if segment then
      local child = children[segment] or {}
      children[segment] = child
      child[#child + 1] = pattern
    else
      matchers[#matchers + 1] = { pattern = pattern, matches = glob.compile_pattern(pattern) }
    end
  end
  node.matchers = matchers
  node.children = children
end

---@class panto.Engine
---@field private trees? table<"grant"|"deny", panto.PatternTree> Nil if everything is allowed.
---@field private grant_patterns table<string, true>
---@field private asking_classes string[]
local Engine = {}
Engine.__index = Engine

--- Returns a pattern of the list `list_name` that matches `capability`, if there is one.
---@param list_name "grant"|"deny"
---@param capability string
---@return string? pattern
function Engine:find_rule(list_name, capability)
  local node = self.trees and self.trees[list_name]
  local offset = 1
  while node do
    if not node.matchers then
      index_node(node, offset)
    end
    for _, matcher in ipairs(node.matchers) do
      if matcher.matches(capability) then
        return matcher.pattern
      end
    end
    local slash_offset = capability:find("/", offset, true)
    if not slash_offset then
      return nil
    end
    node = node.children[capability:sub(offset, slash_offset)]
    offset = slash_offset + 1
  end
end

--- Returns whether the grant contains exactly `pattern`.
---@param pattern string
---@return boolean is_present
function Engine:has_pattern(pattern)
  return self.grant_patterns[pattern] == true
end

--- Returns whether `check` would allow this one capability. It is faster, for callers that test many.
---@param capability string
---@return boolean is_allowed
function Engine:allows(capability)
  if not self.trees then
    return true
  end
  return self:find_rule("grant", capability) ~= nil and not self:find_rule("deny", capability)
end

--- Returns whether the class of `capability` asks where it would be denied.
---@private
---@param capability string
---@return boolean is_asking
function Engine:has_asking_class(capability)
  for _, class in ipairs(self.asking_classes) do
    if class == "*" or class == capability or text.starts_with(capability, class .. ":") then
      return true
    end
  end
  return false
end

---@param action "allow"|"deny"|"ask"
---@param capability string
---@param predicate string
---@param rule? string
---@return panto.Decision
local function create_decision(action, capability, predicate, rule)
  local reason = text.summary(capability, MAX_SUMMARY_BYTES) .. " " .. predicate
  if rule then
    reason = reason .. " " .. rule
  end
  return { action = action, capability = capability, reason = reason, rule = rule }
end

--- Returns the strictest decision for the capabilities: the "deny" of a deny rule, then "ask", then "deny" for what is
--- not granted, then "allow". Raises if `required` is not a string or a list of strings.
---@param required string[]|string
---@return panto.Decision decision
function Engine:check(required)
  if type(required) == "string" then
    required = { required }
  end
  assert(type(required) == "table", "capabilities are a list of strings")
  local first_asking, first_missing
  for _, capability in ipairs(required) do
    assert(type(capability) == "string", "a capability is a string")
    local deny_rule = self:find_rule("deny", capability)
    if deny_rule then
      return create_decision("deny", capability, "is denied by the rule", deny_rule)
    elseif self.trees and not self:find_rule("grant", capability) then
      first_missing = first_missing or capability
      if not first_asking and self:has_asking_class(capability) then
        first_asking = capability
      end
    end
  end
  if first_asking then
    return create_decision("ask", first_asking, "is not granted, and needs a person's approval")
  elseif first_missing then
    return create_decision("deny", first_missing, "is not granted")
  elseif not required[1] then
    return { action = "allow", reason = "no capability is required" }
  elseif not self.trees then
    return create_decision("allow", required[1], "is allowed, since there is no policy")
  end
  return create_decision("allow", required[1], "is granted by", self:find_rule("grant", required[1]))
end

--- Returns an engine for `grant`. Without a grant it allows everything, and with an empty one it allows nothing.
--- Raises if `grant` has another field, or a field that is not a list of strings.
---@param grant? panto.Grant
---@return panto.Engine engine
function M.new(grant)
  if grant == nil then
    return setmetatable({ grant_patterns = {}, asking_classes = {} }, Engine)
  end
  assert(type(grant) == "table", "a grant is a table with the lists grant, ask and deny")
  for field, list in pairs(grant) do
    if not tables.find_index(GRANT_FIELDS, field) then
      error(("a grant has the lists grant, ask and deny, but no %s"):format(field), 2)
    end
    local type_error = ("a grant's %s is a list of strings"):format(field)
    assert(type(list) == "table", type_error)
    for _, item in ipairs(list) do
      assert(type(item) == "string", type_error)
    end
  end
  return setmetatable({
    trees = { grant = tables.copy_list(grant.grant or {}), deny = tables.copy_list(grant.deny or {}) },
    grant_patterns = tables.to_set(grant.grant or {}),
    asking_classes = tables.copy_list(grant.ask or {}),
  }, Engine)
end

--- Returns whether `pattern` matches `capability`. Raises if either is not a string.
---@param pattern string
---@param capability string
---@return boolean is_match
function M.matches(pattern, capability)
  assert(type(pattern) == "string" and type(capability) == "string", "a pattern and a capability are strings")
  return glob.compile_pattern(pattern)(capability)
end

--- Returns a pattern that matches only `literal`, by escaping each `*` and `$` in it.
---@param literal string
---@return string pattern
function M.escape(literal)
  return glob.escape_literal(literal)
end

return M
