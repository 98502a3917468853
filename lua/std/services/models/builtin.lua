--- The built-in aliases, in the structure of a models.toml and below every layer. A short alias has only a `model`, so
--- overriding it inherits no limit or price from the model that it named before.
local json = require "std.json"

local LEVELS_WITHOUT_OFF <const> = { "low", "medium", "high", "xhigh", "max" }
local LEVELS_WITH_OFF <const> = { "off", table.unpack(LEVELS_WITHOUT_OFF) }

---@param context_window integer
---@param levels string[]
---@param prices number[] Input, output, cache read and cache write.
---@param tier? { above: integer, input: number, output: number } The factors for a long prompt.
---@return table
local function create_entry(context_window, levels, prices, tier)
  local input, output, cache_read, cache_write = table.unpack(prices)
  return {
    context_window = context_window,
    max_tokens = 128000,
    reasoning_levels = levels,
    input = input,
    output = output,
    cache_read = cache_read,
    cache_write = cache_write,
    tiers = tier and json.array {
      {
        above = tier.above,
        input = input * tier.input,
        output = output * tier.output,
        cache_read = cache_read * tier.input,
        cache_write = cache_write * tier.input,
      },
    },
  }
end

local HAIKU_TIER <const> = { above = 100000, input = 5, output = 5 }
local OPENAI_TIER <const> = { above = 272000, input = 2, output = 1.5 }

---@param levels string[]
---@param prices number[]
---@return table
local function create_openai_entry(levels, prices)
  local entry = create_entry(1050000, levels, prices, OPENAI_TIER)
  entry.edit_tool = "apply_patch"
  return entry
end

return {
  anthropic = {
    fable = { model = "claude-fable-5-2" },
    opus = { model = "claude-opus-5-6" },
    sonnet = { model = "claude-sonnet-5-6" },
    haiku = { model = "claude-haiku-5-5" },
    ["claude-fable-5-2"] = create_entry(1000000, LEVELS_WITHOUT_OFF, { 8, 40, 0.2, 10 }),
    ["claude-opus-5-6"] = create_entry(1000000, LEVELS_WITHOUT_OFF, { 4, 20, 0.2, 5 }),
    ["claude-sonnet-5-6"] = create_entry(1000000, LEVELS_WITHOUT_OFF, { 2, 10, 0.1, 2.5 }),
    ["claude-haiku-5-5"] = create_entry(1000000, LEVELS_WITH_OFF, { 0.1, 0.5, 0.01, 0.125 }, HAIKU_TIER),
  },
  openai = {
    astra = { model = "gpt-6.3-astra" },
    sol = { model = "gpt-6.2-sol" },
    luna = { model = "gpt-6-luna" },
    ["gpt-6.3-astra"] = create_openai_entry(LEVELS_WITHOUT_OFF, { 8, 40, 0.4, 10 }),
    ["gpt-6.2-sol"] = create_openai_entry(LEVELS_WITHOUT_OFF, { 2, 10, 0.1, 2.5 }),
    ["gpt-6-luna"] = create_openai_entry(LEVELS_WITH_OFF, { 0.1, 0.5, 0.01, 0.125 }),
  },
}
