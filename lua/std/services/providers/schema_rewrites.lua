--- Rewrites the JSON Schema keywords that a provider rejects.
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local COMBINATORS <const> = { "allOf", "anyOf", "oneOf" }
local EXCLUSIVE_BOUNDS <const> = {
  exclusiveMinimum = { keyword = "minimum", step = 1 },
  exclusiveMaximum = { keyword = "maximum", step = -1 },
}

---@param schema table Modified in place.
function M.replace_exclusive_bounds(schema)
  for keyword, bound in pairs(EXCLUSIVE_BOUNDS) do
    if type(schema[keyword]) == "number" then
      local is_integer = schema.type == "integer" and schema[keyword] % 1 == 0
      schema[bound.keyword] = schema[keyword] + (is_integer and bound.step or 0)
      schema[keyword] = nil
    end
  end
end

--- Removes the combinators from `root`, and returns their branches. The `required` names of `allOf` move to `root`.
---@param root table
---@return table[]
local function extract_branches(root)
  local branches = {}
  for _, combinator in ipairs(COMBINATORS) do
    if type(root[combinator]) == "table" then
      for _, branch in ipairs(tables.filter(root[combinator], json.is_object)) do
        table.insert(branches, branch)
        if combinator == "allOf" and type(branch.required) == "table" then
          root.required = tables.list_keys(tables.to_set(tables.concat_lists(root.required, branch.required)))
        end
      end
    end
    root[combinator] = nil
  end
  return branches
end

--- Replaces the combinators of `root` with the properties of all their branches, because Anthropic and OpenAI reject
--- a combinator at the root. Input is still validated against the tool's own schema.
---@param root table Modified in place.
function M.flatten_root(root)
  local variants_by_name = {}
  local seen_variants = {}
  for _, branch in ipairs(extract_branches(root)) do
    if json.is_object(branch.properties) then
      for name, property in pairs(branch.properties) do
        local variant_key = json.encode { name, property }
        if not seen_variants[variant_key] then
          seen_variants[variant_key] = true
          variants_by_name[name] = variants_by_name[name] or {}
          table.insert(variants_by_name[name], property)
        end
      end
    end
  end
  for name, variants in pairs(variants_by_name) do
    local property = variants[2] and { anyOf = variants } or variants[1]
    root.properties = tables.merge({ [name] = property }, root.properties)
  end
end

return M
