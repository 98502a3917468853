-- Seeded mutation of valid inputs. Each round has a seed of its own, so a failing round can be repeated alone.
--
--   PANTO_FUZZ_SEED=N     the first round's seed; 1 by default
--   PANTO_FUZZ_SCALE=N    N times as many rounds
local json = require "std.json"
local tables = require "std.util.tables"

local M = {}

local FIRST_SEED <const> = math.tointeger(tonumber(os.getenv "PANTO_FUZZ_SEED" or "1"))
local SCALE <const> = tonumber(os.getenv "PANTO_FUZZ_SCALE" or "1")

-- stylua: ignore
local TOKENS <const> = {
  "\n", "\r\n", "\r", "\n\n", " ", "\t", "\0", "\27", '"', "'", "\\", "%", "%s", "*", "**", "$", "${", ":", ".", "/", "-",
  "=", ",", "[", "]", "{", "}", "(", ")", "é", "語", "👩‍💻", "\xFF", "\xE2\x82", "\u{FEFF}", "\\ud83d", "0", "-1", "1e999",
  "99999999999999999999", "null",
}

function M.pick_item(list)
  return list[math.random(#list)]
end

-- Returns a concatenation of up to `max_count` random items of `fragments`.
function M.generate_text(fragments, max_count)
  local chosen = {}
  for index = 1, math.random(0, max_count) do
    chosen[index] = M.pick_item(fragments)
  end
  return table.concat(chosen)
end

-- Returns `original` with a few ranges dropped, repeated, moved or replaced. `keywords` are significant to the parser.
function M.mutate_text(original, keywords)
  local mutated = original
  for _ = 1, math.random(4) do
    local from = math.random(#mutated + 1)
    local to = from + math.random(0, M.pick_item { 0, 1, 8, 80 })
    local range = mutated:sub(from, to - 1)
    local copy_offset = math.random(#original + 1)
    local replacement = M.pick_item {
      "",
      range:rep(math.random(2, 5)),
      original:sub(copy_offset, copy_offset + math.random(40)),
      string.char(math.random(0, 255)),
      M.pick_item(TOKENS),
      M.pick_item(keywords or TOKENS),
    }
    mutated = mutated:sub(1, from - 1) .. replacement .. (math.random(30) > 1 and mutated:sub(to) or "")
  end
  return mutated
end

local function collect_slots(value, slots)
  if type(value) ~= "table" then
    return slots
  end
  for _, key in ipairs(tables.list_keys(value)) do
    slots[#slots + 1] = { container = value, key = key }
    collect_slots(value[key], slots)
  end
  return slots
end

-- Returns the JSON text `encoded`, still well-formed, with a value dropped or replaced. `names` are fields that may be added.
function M.mutate_json(encoded, names)
  local value = json.decode(encoded)
  local slots = collect_slots(value, {})
  if not slots[1] then
    return encoded
  end
  local slot, other = M.pick_item(slots), M.pick_item(slots)
  local edge_values =
    { json.null, true, false, 0, -1, 1.5, 1e300, math.maxinteger, "", "x", {}, json.array(), { 1 }, { {} } }
  local replacement = math.random(4) > 1 and M.pick_item(edge_values)
    or json.decode(json.encode(other.container[other.key]))
  if json.is_array(slot.container) then
    slot.container[slot.key] = replacement
  elseif names and math.random(3) == 1 then
    slot.container[M.pick_item(names)] = replacement
  elseif math.random(6) == 1 then
    slot.container[slot.key] = nil
  else
    slot.container[slot.key] = replacement
  end
  return json.try_encode(value) or encoded
end

-- Splits `content` into chunks of random sizes.
function M.split_randomly(content)
  local chunks = {}
  local offset = 1
  local max_size = M.pick_item { 1, 7, 200 }
  while offset <= #content do
    local size = math.random(max_size)
    chunks[#chunks + 1] = content:sub(offset, offset + size - 1)
    offset = offset + size
  end
  return chunks
end

-- Calls `check` with what `generate` returns, `rounds` times.
function M.check_property(round_count, generate, check)
  for seed = FIRST_SEED, FIRST_SEED + math.ceil(round_count * SCALE) - 1 do
    math.randomseed(seed)
    local inputs = table.pack(generate())
    local ok, err = xpcall(check, debug.traceback, table.unpack(inputs, 1, inputs.n))
    if not ok then
      local reason = type(err) == "table" and err.message or tostring(err)
      error(
        ("PANTO_FUZZ_SEED=%d fails on %s\n%s"):format(seed, json.encode(inputs[1] and { table.unpack(inputs) }), reason),
        0
      )
    end
  end
end

return M
