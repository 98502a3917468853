--- Enforces `max_requests` and `max_cost`, and adds each request to the totals of every account that it is charged to.
local message = require "std.services.message"
local pricing = require "std.services.models.pricing"
local text = require "std.util.text"

local M = {}

---@class panto.Spend
---@field requests integer
---@field usage panto.Usage
---@field cost? number

---@class panto.LimitError
---@field code "max_requests"|"max_cost"
---@field message string

--- An agent, or the placeholder that counts requests until the front end has created its agent.
---@class panto.Account
---@field max_requests? integer
---@field max_cost? number
---@field spent panto.Spend Since the account was created.
---@field unreported panto.Spend Since the last `result` or `error` event.
---@field limit_error? panto.LimitError A new table each time a limit of this account rejects a request.
---@field session? panto.Session

---@return panto.Spend
function M.new_totals()
  return { requests = 0, usage = message.add_usage() }
end

--- Returns `agent`, its ancestors and the main account, which also covers agents without a parent.
---@param agent panto.Agent
---@return panto.Account[]
local function list_accounts(agent)
  local accounts = { agent }
  while agent.parent do
    agent = agent.parent --[[@as panto.Agent]]
    table.insert(accounts, agent)
  end
  if agent.host.main_account ~= agent then
    table.insert(accounts, agent.host.main_account)
  end
  return accounts
end

---@param account panto.Account
---@param code "max_requests"|"max_cost"
---@param error_message string
local function raise_limit_error(account, code, error_message)
  account.limit_error = { code = code, message = error_message }
  error(error_message, 0)
end

--- Raises if an account of `agent` has reached its `max_cost`, or has one while `model` has no prices.
---@param agent panto.Agent
---@param model panto.Model
function M.check_cost(agent, model)
  for _, account in ipairs(list_accounts(agent)) do
    local cost = account.spent.cost or 0
    if account.max_cost and pricing.get_cost_limit_error(model) then
      error(pricing.get_cost_limit_error(model), 0)
    elseif account.max_cost and cost >= account.max_cost then
      local template = "stopped at the limit of $%g (--max-cost), having spent $%.4f"
      raise_limit_error(account, "max_cost", template:format(account.max_cost, cost))
    end
  end
end

--- Returns whether a request that the turn does not need can be sent without making a limit of `agent` fail the turn.
---@param agent panto.Agent
---@return boolean
function M.allows_optional_request(agent)
  for _, account in ipairs(list_accounts(agent)) do
    if account.max_requests or (account.spent.cost or 0) >= (account.max_cost or math.huge) then
      return false
    end
  end
  return true
end

--- Counts one request in each account of `agent`. Raises, and counts nothing, if one has reached its `max_requests`.
---@param agent panto.Agent
function M.reserve_request(agent)
  local accounts = list_accounts(agent)
  for _, account in ipairs(accounts) do
    if account.max_requests and account.spent.requests >= account.max_requests then
      local template = "stopped at the limit of %s (--max-requests)"
      raise_limit_error(account, "max_requests", template:format(text.format_count(account.max_requests, "request")))
    end
  end
  for _, account in ipairs(accounts) do
    account.spent.requests = account.spent.requests + 1
  end
end

--- Adds the usage and the cost of `reply` to `totals`.
---@param totals { usage: panto.Usage?, cost: number? }
---@param reply { usage: panto.Usage?, cost: number? }
function M.add_usage(totals, reply)
  totals.usage = message.add_usage(totals.usage, reply.usage)
  if reply.cost then
    totals.cost = (totals.cost or 0) + reply.cost
  end
end

--- Records the usage and the cost of `reply` in each account of `agent`, and in their sessions.
---@param agent panto.Agent
---@param reply { usage: panto.Usage?, cost: number? }
---@param in_session boolean The reply becomes a message of `agent.session`, which then counts it itself.
function M.record_usage(agent, reply, in_session)
  for _, account in ipairs(list_accounts(agent)) do
    M.add_usage(account.spent, reply)
    M.add_usage(account.unreported, reply)
    if account.session and not (in_session and account == agent) then
      account.session:add_entry { type = "spend", usage = reply.usage, cost = reply.cost }
    end
  end
end

--- Moves the usage and the cost that no event has reported yet from `account` to `report`.
---@param account panto.Account
---@param report { usage: panto.Usage?, cost: number? }
function M.move_unreported(account, report)
  M.add_usage(report, account.unreported)
  account.unreported = M.new_totals()
end

return M
