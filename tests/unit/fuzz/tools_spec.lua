local fuzz = require "support.fuzz"
local json = require "std.json"
local json_schema = require "std.util.json_schema"
local schemas = require "std.services.providers.tool_schema"

local match = dofile "runtime-tree/agent/tools/edit/match.lua"
local mcp_schemas = dofile "runtime-tree/agent/extensions/mcp/schema.lua"

describe("tool schemas, fuzzed", function()
  local SCHEMA = [[{"type": "object", "required": ["path"], "additionalProperties": false,
    "$defs": {"n": {"type": "integer"}}, "properties": {
      "path": {"type": "string", "minLength": 1, "pattern": "^a"}, "mode": {"enum": ["a", 1]}, "n": {"$ref": "#/$defs/n"},
      "size": {"type": ["integer", "null"], "minimum": 0, "exclusiveMaximum": 9, "default": 1},
      "tags": {"type": "array", "maxItems": 3, "items": {"anyOf": [{"type": "number"}, {"const": "x"}]}}}}]]
  local INPUT = '{"path": "a", "mode": 1, "n": 2, "size": "3", "tags": [1.5, "x"]}'
  local KEYWORDS =
    { "type", "enum", "items", "required", "properties", "anyOf", "oneOf", "allOf", "$ref", "description" }

  local function generate_case()
    local schema = SCHEMA
    for _ = 1, math.random(0, 3) do
      schema = fuzz.mutate_json(schema, KEYWORDS)
    end
    return schema, math.random(2) == 1 and INPUT or fuzz.mutate_json(INPUT, { "path", "extra" })
  end

  local function check_input(schema, input)
    assert(json.decode(schemas.encode_schema(schema)))
    local checked, err = json_schema.check(schema, json.decode(input))
    assert(checked ~= nil or type(err) == "string")
    assert(not checked or json_schema.check(schema, checked))
  end

  it("of an extension reject an input with a message or coerce it to a valid one", function()
    fuzz.check_property(2000, generate_case, function(schema, input)
      check_input(json.decode(schema), input)
    end)
  end)

  it("of an MCP server behave the same way once sanitized", function()
    fuzz.check_property(1000, generate_case, function(schema, input)
      local cleaned = mcp_schemas.sanitize_schema(json.decode(schema))
      assert.equal("object", cleaned.type)
      check_input(cleaned, input)
    end)
  end)
end)

describe("the edit tool's matching, fuzzed", function()
  local FRAGMENTS = { "a", "b", "é", " ", "\t", "\n", "\r\n", "\r", "'", "\u{2019}", "-", "\u{2014}", "\u{A0}" }

  local function normalize_text(content)
    return (content:gsub("\u{2019}", "'"):gsub("\u{2014}", "-"):gsub("\u{A0}", " "):gsub("[ \t\r]+\n", "\n"))
  end

  it("matches exactly the occurrences of an exact or normalized substring", function()
    fuzz.check_property(5000, function()
      local old = fuzz.pick_item(FRAGMENTS) .. fuzz.generate_text(FRAGMENTS, 4)
      local content = fuzz.generate_text(FRAGMENTS, 6) .. "<" .. old .. ">" .. fuzz.generate_text(FRAGMENTS, 6)
      local delimited = fuzz.pick_item { "<" .. old .. ">", normalize_text("<" .. old .. ">") }
      return content, fuzz.pick_item { delimited, old, normalize_text(old) }, math.random(2) == 1 and 1000 or nil
    end, function(content, old, max_count)
      local spans = match.find_matches(content, old, max_count)
      assert(spans[1], "it was not found")
      for _, span in ipairs(spans) do
        assert.equal(normalize_text(old), normalize_text(content:sub(span.start, span.stop)))
        assert(utf8.len(content:sub(1, span.start - 1)) and utf8.len(content:sub(span.stop + 1)))
      end
    end)
  end)
end)
