local message = require "std.services.message"
local sessions = require "std.services.session"
local tables = require "std.util.tables"

local records = dofile "runtime-tree/agent/extensions/undo/records.lua"

-- Appends entries written as "user:a" or "step:s1", and adds each one's id to `ids` under its label.
local function append_entries(session, specification, ids)
  for kind, label in specification:gmatch "([%w_]+):(%w+)" do
    if kind == "step" then
      records.append_record(session, { kind = kind, step = { id = label, before = label } })
    elseif kind == "step_end" then
      records.append_record(session, { kind = kind, step = { id = label, after = label .. "end" } })
    elseif kind == "start" or kind == "end" then
      records.append_record(session, { kind = kind })
    elseif kind:find "^v1_" then
      session:set("std.undo", { version = 1, kind = kind:sub(4), name = label })
    else
      session:add_message { role = kind, content = message.to_blocks(label) }
    end
    ids[label] = ids[label] or session.leaf
  end
  return ids
end

local function format_steps(history)
  local labels = tables.map(history.steps, function(step)
    return ("%s-%s"):format(step.before, step.after or "")
  end)
  return table.concat(labels, " ")
end

describe("undo's records", function()
  it("yield the steps to revert and to apply between any two entries", function()
    local session = sessions.new "/"
    local ids = append_entries(
      session,
      [[user:u1 v1_start:old tool:r1 assistant:a1 v1_end:oldend
        user:u2 start:t2 step:a step_end:a tool:ra step:b tool:rb step_end:b assistant:a2 end:e2]],
      {}
    )
    session:move_leaf(ids.oldend)
    append_entries(session, "user:u3 start:t3 step:c", ids)
    for _, case in ipairs {
      { "e2", "root", "old-oldend a-aend b-bend", "" },
      { "e2", "ra", "b-bend", "" },
      { "e2", "a2", "", "" },
      { "c", "rb", "c-", "a-aend b-bend" },
      { "root", "a1", "", "old-oldend" },
    } do
      local reverted, applied = records.compare_branches(session, ids[case[1]], ids[case[2]])
      assert.same(case, { case[1], case[2], format_steps(reverted), format_steps(applied) })
    end
  end)

  it("count a prompt that steered a turn as part of it", function()
    local session = sessions.new "/"
    local ids = append_entries(session, "user:u1 start:t1 step:a step_end:a user:steer assistant:a1 end:e1", {})
    local prompt, history = records.find_last_turn(session)
    assert.same({ ids.u1, "a-aend" }, { prompt.id, format_steps(history) })
    append_entries(session, "user:u2 assistant:a2", ids)
    prompt, history = records.find_last_turn(session)
    assert.same({ ids.u2, "" }, { prompt.id, format_steps(history) })
  end)

  it("encode any path as UTF-8, reversibly", function()
    for _, path in ipairs { "/é", "/100%41", "/\255é%" } do
      assert.is_number(utf8.len(records.encode_path(path)))
      assert.equal(path, records.decode_path(records.encode_path(path)))
    end
  end)
end)
