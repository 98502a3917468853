local json = require "std.json"
local inputs = require "std.util.json_schema"
local schema = require "std.services.providers.tool_schema"

local function check_field(field, value)
  local checked, err = inputs.check({ type = "object", properties = { x = field } }, { x = value })
  if checked then
    return checked.x
  end
  return nil, err
end

describe("tool input", function()
  it("is coerced when the conversion is unambiguous", function()
    assert.equal("integer", math.type(check_field({ type = "integer" }, 5.0)))
    assert.equal(1.5, check_field({ type = "number" }, "1.5"))
    assert.equal(false, check_field({ type = "boolean" }, "false"))
    assert.equal("42", check_field({ type = "string" }, 42))
    assert.same({ 1, 2 }, check_field({ type = "array", items = { type = "integer" } }, '[1, "2"]'))
    assert.equal("5", check_field({ anyOf = { { type = "integer" }, { type = "string" } } }, "5"))
  end)

  it("treats null as absent unless the schema allows it", function()
    assert.same({}, (inputs.check({ properties = { x = { type = "string" } } }, { x = json.null })))
    assert.equal(json.null, check_field({ type = { "string", "null" } }, json.null))
    assert.is_nil((inputs.check({ properties = { x = { type = "string" } }, required = { "x" } }, { x = json.null })))
  end)

  it("is rejected with the invalid field's name", function()
    for expected, case in pairs {
      ["`x` must be of type integer, not number"] = { { type = "integer" }, 1.5 },
      ["`x` must be of type string, not boolean"] = { { type = "string" }, true },
      ['`x` must be one of ["a","b"]'] = { { enum = { "a", "b" } }, "c" },
      ["`x` must be at least 1"] = { { minimum = 1 }, 0 },
      ["`x` must be at most 1 characters long"] = { { maxLength = 1 }, "éé" },
      ["`x[1].y` is missing"] = { { items = { required = { "y" } } }, { { y = 1 }, { z = 1 } } },
      ["`x.paht` is not a field (did you mean path?)"] = {
        { properties = { path = {} }, additionalProperties = false },
        { paht = 1 },
      },
    } do
      assert.equal(expected, select(2, check_field(case[1], case[2])))
    end
    assert.equal("the input must be of type object, not array", select(2, inputs.check(nil, json.array())))
  end)
end)

describe("a schema on the wire", function()
  it("is encoded with required fields first and empty arrays preserved", function()
    local encoded =
      schema.encode_schema { properties = { a = {}, required = { enum = {} }, z = {} }, required = { "z" } }
    assert.equal('{"properties":{"z":{},"a":{},"required":{"enum":[]}},"required":["z"],"type":"object"}', encoded)
  end)

  it("flattens the branches of a root union into properties", function()
    local function create_branch(action, field)
      return { properties = { action = { const = action }, id = {}, [field] = {} }, required = { field } }
    end
    local encoded = schema.encode_schema {
      oneOf = { create_branch("add", "a"), create_branch("drop", "b") },
      allOf = { { required = { "action" } } },
      ["not"] = { required = { "c" } },
    }
    local action = { anyOf = { { const = "add" }, { const = "drop" } } }
    assert.same(
      { type = "object", required = { "action" }, properties = { action = action, id = {}, a = {}, b = {} } },
      json.decode(encoded)
    )
  end)

  it("adds `items` to array schemas but not to literal values", function()
    local fields = { a = { type = "array" }, b = { type = { "array", "null" } }, c = { default = { type = "array" } } }
    local sent = json.decode(schema.encode_schema { properties = fields }).properties
    assert.same({ {}, {}, fields.c }, { sent.a.items, sent.b.items, sent.c })
  end)
end)
