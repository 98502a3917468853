--- Shows the question of one `std.ask_user` call.
local text = require("panto").text

local M = {}

local FREE_TEXT_CHOICE <const> = { label = "Type another answer" }

---@async
---@param ui panto.Ui
---@param question string
---@param options string[]
---@return string? output
---@return string? err
function M.ask_question(ui, question, options)
  local response = FREE_TEXT_CHOICE ---@type panto.Choice?
  if options[1] then
    local choices = table.move(options, 1, #options, 1, {}) ---@type panto.Choice[]
    table.insert(choices, FREE_TEXT_CHOICE)
    response = ui.select(question, choices)
  end
  if response == FREE_TEXT_CHOICE then
    response = ui.input(question)
  end
  if type(response) ~= "string" or text.is_blank(response) then
    return nil, "The user gave no answer. Do not assume one; end your turn with the question."
  end
  return "The user answered: " .. response
end

return M
