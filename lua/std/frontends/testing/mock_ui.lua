--- A UI backend that records notices, and answers dialogs from a list.
local tables = require "std.util.tables"

local M = {}

---@param choice panto.Choice
---@param index integer
---@param response any
---@return boolean
local function is_selected(choice, index, response)
  return response == index or response == choice or (type(choice) == "table" and response == choice.label)
end

---@param responses? any[] Without it the backend shows no dialogs, as in a headless run.
---@param notices string[] Receives each notice.
---@param questions string[] Receives the title of each dialog.
---@return panto.UiBackend
function M.create_backend(responses, notices, questions)
  local function record_notice(message)
    table.insert(notices, message)
  end
  if not responses then
    return { notify = record_notice }
  end
  local remaining = tables.copy_list(responses)
  local function take_response(question)
    table.insert(questions, question)
    assert(remaining[1] ~= nil, "there is no scripted answer for the dialog: " .. question)
    return table.remove(remaining, 1)
  end
  return {
    notify = record_notice,
    confirm = take_response,
    input = function(prompt)
      return take_response(prompt) or nil
    end,
    select = function(title, choices)
      local response = take_response(title)
      for index, choice in ipairs(choices) do
        if is_selected(choice, index, response) then
          return index
        end
      end
      assert(not response, ("%s is not a choice of the dialog: %s"):format(response, title))
    end,
  }
end

return M
