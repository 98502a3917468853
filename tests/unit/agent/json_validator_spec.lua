local json = require "std.json"
local json_validator = require "std.util.json_validator"

-- Each row has a schema, a value that satisfies it, and values that do not.
local CASES = {
  type = { '{"type":["integer","null"]}', "null", '"1"', "1.5" },
  ["$ref"] = { '{"items":{"$ref":"#/$defs/n"},"$defs":{"n":{"type":"number","minimum":1}}}', "[1]", '["a"]', "[0]" },
  ["a recursive $ref"] = { '{"type":"array","items":{"$ref":"#"}}', "[[],[[]]]", "[[1]]" },
  ["an anchored pattern"] = { [[{"pattern":"^v\\d+[^\\w]?$"}]], '"v12é"', '"xv1"', [["x\nv1"]], [["v1\nx"]], '"v٣"' },
  ["an unanchored pattern"] = { [[{"pattern":"b\\s?c"}]], '"abcd"', '"acb"', '""' },
  additionalProperties = {
    '{"properties":{"a":{}},"patternProperties":{"^x":{"const":1}},"additionalProperties":false}',
    '{"a":null,"x1":1}',
    '{"b":1}',
    '{"x1":2}',
  },
  required = { '{"required":["a"],"dependentRequired":{"b":["c"]}}', '{"a":false}', "{}", '{"a":1,"b":1}' },
  prefixItems = { '{"prefixItems":[{"type":"string"}],"items":false}', '["a"]', "[1]", '["a",1]' },
  uniqueItems = { '{"uniqueItems":true,"contains":{"const":1}}', "[1,2]", "[1,1]", "[2]" },
  allOf = { '{"allOf":[{"minimum":1},{"multipleOf":0.1}]}', "1.3", "0.5", "1.25" },
  oneOf = { '{"oneOf":[{"type":"integer"},{"minimum":2}]}', "1", "3", "1.5" },
  ["if"] = { '{"if":{"type":"string"},"then":{"minLength":2},"else":{"not":{"const":0}}}', '"ab"', '"a"', "0" },
}

describe("the exact JSON Schema validator", function()
  for keyword, case in pairs(CASES) do
    it("enforces " .. keyword, function()
      local schema = assert(json.decode(case[1]))
      assert.is_nil(json_validator.find_value_error(schema, json.decode(case[2]), "answer"))
      for index = 3, #case do
        assert.matches("^`answer", json_validator.find_value_error(schema, json.decode(case[index]), "answer"))
      end
    end)
  end

  it("rejects a schema that it cannot enforce", function()
    assert.matches("other.json", json_validator.find_schema_error { anyOf = { { ["$ref"] = "other.json" } } })
    assert.matches("look%-around", json_validator.find_schema_error { properties = { a = { pattern = "(?=a)" } } })
    assert.matches("unevaluatedItems", json_validator.find_schema_error { unevaluatedItems = false })
  end)
end)
