--- Decides whether one tool call or one plugin has the capabilities that it needs, and prompts the user for the rest.
local lazy_require = require "std.util.lazy_require"
local approval_prompt = lazy_require "std.services.permissions.approval_prompt"
local capabilities = require "std.services.permissions.capability"
local denial_messages = lazy_require "std.services.permissions.denial_messages"
local evaluator = require "std.services.permissions.evaluator"
local path_rules = require "std.services.sandbox.path_rules"
local policy = require "std.services.permissions.engine"
local sandbox = require "std.services.sandbox"
local tables = require "std.util.tables"

local M = {}

---@class panto.CallDescription
---@field name string The name of the tool.
---@field id? string
---@field input? any
---@field view? fun(call: table): table
---@field preview? fun(input: table, ctx: panto.Context): panto.ViewPart[]

---@class panto.Evaluation
---@field missing panto.MissingCapability[]
---@field is_unconfined boolean A command among the capabilities would run outside the sandbox.

---@class panto.Authorizer
---@field may_run_unconfined boolean The call is authorized to run a command outside the sandbox.
---@field package scope panto.PermissionScope
---@field package call? panto.CallDescription
---@field package approved_capabilities table<string, true> Approved for this call only.
---@field package approved_directories string[] Approved for this call to read.
local Authorizer = {}
Authorizer.__index = Authorizer

---@private
---@param capability panto.Capability
---@return boolean
function Authorizer:is_approved_for_call(capability)
  if self.approved_capabilities[capability.text] then
    return true
  end
  return capability.kind == "fs:read"
    and path_rules.find_container(capability.subject, self.approved_directories) ~= nil
end

--- Returns whether `capability` reads a secret variable that a restricted grant covers only with a wildcard.
---@param rules panto.Rules
---@param capability panto.Capability
---@return boolean
local function is_unnamed_secret(rules, capability)
  return rules.exclusive_grant ~= nil
    and capability.kind == "env:read"
    and rules:get_secret_variables()[capability.subject] ~= nil
    and not rules.engine:has_pattern(capability.text)
end

--- Adds what `requested` lacks to `evaluation`, or returns the message of a denial that no approval overrides.
---@private
---@param context panto.PermissionContext
---@param requested panto.Capability
---@param evaluation panto.Evaluation
---@return string? err
function Authorizer:evaluate_capability(context, requested, evaluation)
  if is_unnamed_secret(context.rules, requested) then
    return ("Permission denied: %s is secret, and is granted only by its name."):format(requested.subject)
  end
  local unavailable_reason
  if requested.kind == "shell:exec" then
    unavailable_reason = sandbox.get_backend().get_unavailable_reason(context.rules.network)
  end
  local required = { requested }
  if requested.kind == "shell:unconfined" or unavailable_reason then
    evaluation.is_unconfined = true
    local line = requested.subject
    required = { capabilities.parse("shell:unconfined:" .. line), capabilities.parse("shell:exec:" .. line) }
  end
  for _, capability in ipairs(required) do
    local denial = evaluator.find_denial(context.rules, capability)
    if denial then
      return ("Permission denied: %s. No approval overrides that, so do not try another way."):format(denial.reason)
    elseif not self:is_approved_for_call(capability) then
      for _, missing in ipairs(evaluator.find_missing(context, capability)) do
        missing.reason = missing.reason or unavailable_reason
        table.insert(evaluation.missing, missing)
      end
    end
  end
end

--- Evaluates `capability_texts` without prompting. `err` is a denial that no approval overrides.
---@param context panto.PermissionContext
---@param capability_texts string[]
---@return panto.Evaluation? evaluation
---@return string? err
function Authorizer:evaluate_capabilities(context, capability_texts)
  local evaluation = { missing = {}, is_unconfined = false }
  for _, capability_text in ipairs(capability_texts) do
    local capability, parse_error = capabilities.parse_normalized(capability_text, self.scope.cwd)
    if not capability then
      return nil, parse_error
    end
    local denial = self:evaluate_capability(context, capability, evaluation)
    if denial then
      return nil, denial
    end
  end
  return evaluation
end

--- Prompts the user for `missing`, and records an approval.
---@async
---@private
---@param context panto.PermissionContext
---@param missing panto.MissingCapability
---@return string? denial The message for the model, unless the user approved.
function Authorizer:request_approval(context, missing)
  local agent = assert(self.scope.agent)
  local call = self.call or { name = "an extension" }
  local choice, instructions = approval_prompt.show_prompt(agent, missing, context.rules, call)
  if not (choice and choice.duration) then
    return denial_messages.describe_user_denial(missing, instructions)
  end
  if choice.duration == "once" then
    local requested = missing.requested
    self.approved_capabilities[requested.text] = true
    if requested.kind == "shell:unconfined" then
      self.approved_capabilities["shell:exec:" .. requested.subject] = true
    end
    if missing.directory then
      table.insert(self.approved_directories, missing.directory)
    end
    return nil
  end
  local err = context.approvals:add_patterns(assert(choice.patterns), choice.duration == "always")
  -- The user approved this capability, whether or not the patterns match it.
  self.approved_capabilities[missing.capability.text] = true
  if err then
    agent:warn("the approval lasts only for this session: " .. err)
  end
end

--- Returns the first of `all_missing` whose class asks, or else the first of all.
---@private
---@param context panto.PermissionContext
---@param all_missing panto.MissingCapability[]
---@return panto.MissingCapability missing
---@return boolean can_prompt
function Authorizer:select_missing(context, all_missing)
  local capability_texts = tables.map(all_missing, function(missing)
    return missing.capability.text
  end)
  local decision = policy.new({ ask = context.rules.written.ask }):check(capability_texts)
  local missing = all_missing[tables.find_index(capability_texts, decision.capability)]
  local agent = self.scope.agent
  if decision.action ~= "ask" or not (agent and agent.host.ui.interactive) then
    return missing, false
  end
  return missing, not (missing.is_read_only and self.scope:has_read_only_agent())
end

--- Checks the result of `list_capabilities`, which is called again after each wait, and prompts where the rules say to.
---@async
---@param list_capabilities fun(): string[]?, string?
---@param holds_prompt_mutex? boolean
---@return true? ok
---@return string? err
function Authorizer:authorize_capabilities(list_capabilities, holds_prompt_mutex)
  local capability_texts, list_error = list_capabilities()
  if not capability_texts then
    return nil, list_error
  end
  local context = capability_texts[1] and self.scope:get_context()
  if not context then
    return true
  end
  local evaluation, denial = self:evaluate_capabilities(context, capability_texts)
  if not evaluation then
    return nil, denial
  elseif not evaluation.missing[1] then
    self.may_run_unconfined = self.may_run_unconfined or evaluation.is_unconfined
    return true
  end

  local missing, can_prompt = self:select_missing(context, evaluation.missing)
  if not can_prompt then
    return nil, denial_messages.describe_missing(evaluation.missing, missing, self.scope.agent ~= nil)
  elseif not holds_prompt_mutex then
    local _ <close> = self.scope.store.prompt_mutex:lock()
    return self:authorize_capabilities(list_capabilities, true)
  end
  local user_denial = self:request_approval(context, missing)
  if user_denial then
    return nil, user_denial
  end
  return self:authorize_capabilities(list_capabilities, true)
end

---@param scope panto.PermissionScope
---@param call? panto.CallDescription
---@return panto.Authorizer
function M.new(scope, call)
  return setmetatable(
    { scope = scope, call = call, may_run_unconfined = false, approved_capabilities = {}, approved_directories = {} },
    Authorizer
  )
end

return M
