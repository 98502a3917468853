local json = require "std.json"
local toml = require "std.util.toml"

local CHARACTERS <const> = { "a", " ", '"', "'", "\\", "\n", "\0", "\27", ".", "é", "語", "😀", "\u{2028}" }

local function generate_text()
  local characters = {}
  for index = 1, math.random(0, 6) do
    characters[index] = CHARACTERS[math.random(#CHARACTERS)]
  end
  return table.concat(characters)
end

local function generate_value(depth)
  local kind = math.random(depth > 0 and 6 or 4)
  if kind <= 4 then
    local float = (math.random() - 0.5) * 10 ^ math.random(-20, 20)
    return ({ generate_text(), math.random(0), float, math.random(2) == 1 })[kind]
  end
  local value = kind == 5 and json.array() or {}
  for index = 1, math.random(0, 4) do
    value[kind == 5 and index or generate_text()] = generate_value(depth - 1)
  end
  return value
end

for name, format in pairs { json = json, toml = toml } do
  describe("std." .. name, function()
    it("round-trips random values", function()
      math.randomseed(2)
      for _ = 1, 500 do
        local value = { value = generate_value(4) }
        local decoded = assert(format.decode(format.encode(value)))
        assert.same(value, decoded)
        assert.equal(json.encode(value), json.encode(decoded))
      end
    end)

    it("returns a value or an error for malformed text without raising", function()
      math.randomseed(3)
      for _ = 1, 1000 do
        local text = format.encode { value = generate_value(3) }
        local offset = math.random(#text)
        local value, err =
          format.decode(text:sub(1, offset - 1) .. string.char(math.random(0, 255)) .. text:sub(offset + 1))
        assert.is_true(value ~= nil or type(err) == "string")
      end
    end)

    it("rejects unbounded nesting", function()
      assert.is_nil((format.decode((name == "toml" and "a = " or "") .. ("["):rep(1e6))))
    end)
  end)
end

describe("JSON", function()
  it("encodes sorted keys, null, and distinct empty arrays and objects", function()
    assert.equal('{"a":[],"b":{},"c":null}', json.encode { c = json.null, b = {}, a = json.array() })
  end)

  it("distinguishes integers from floats", function()
    local numbers = json.decode "[9007199254740993,1.0]"
    assert.same({ 9007199254740993, "float" }, { numbers[1], math.type(numbers[2]) })
  end)

  it("encodes invalid UTF-8 as U+FFFD and raw text unchanged", function()
    assert.equal('["a\u{FFFD}",{"b": 1}]', json.encode { "a\255", json.raw '{"b": 1}' })
  end)

  it("rejects values that JSON cannot represent", function()
    local cycle = {}
    cycle.self = cycle
    for _, value in ipairs { print, 0 / 0, math.huge, cycle } do
      local text, err = json.try_encode(value)
      assert.same({ nil, "string" }, { text, type(err) })
    end
  end)

  it("rejects trailing text after the value", function()
    assert.is_nil((json.decode "{} x"))
  end)
end)

describe("TOML", function()
  it("reports an error with the name, line and column", function()
    assert.matches("^my.toml:2:7: ", select(2, toml.decode('a = 1\n"é" = @\n', "my.toml")))
  end)

  it("decodes dates as strings", function()
    assert.same({ day = "2020-01-02" }, toml.decode "day = 2020-01-02")
  end)
end)
