-- A Tui on a fake terminal in this process, with a test home and a scripted model server.
local Tui = require "std.frontends.tui"
local async = require "std.system.async"
local config_home = require "support.config_home"
local fake_terminals = require "support.fake_terminal"
local model_server = require "support.model_server"

local M = {}

local Fixture = {}
Fixture.__index = Fixture

function Fixture:wait_until_idle()
  self.terminal:wait_until(function()
    return not self.tui.view:is_busy() and self.terminal.is_cursor_visible
  end, "the Tui to be idle")
end

-- Runs a turn in which the model gives `...` as its replies, and then "finished".
function Fixture:run_turn(...)
  local expected_count = self.terminal:count_matches "finished" + 1
  self.server:add_replies(...)
  self.server:add_replies "finished"
  self.terminal:send_line "go"
  self.terminal:wait_until(function()
    return self.terminal:count_matches "finished" == expected_count
  end, "the last reply")
  self:wait_until_idle()
end

function Fixture:__close()
  self.tui:request_exit(0)
  self.task:await()
  self.tui.extensions:close()
  self.server:close()
  self.test_home:close()
end

-- `options` has `set_up`, which receives the fixture before the start.
function M.start(options)
  options = options or {}
  local self = setmetatable({ test_home = config_home.new(), server = model_server.start {} }, Fixture)
  self.test_home:configure(self.server:format_config())
  self.terminal = fake_terminals.new(80, 24)
  self.tui = Tui.new(self.terminal)
  self.ui = self.tui.extensions.ui
  if options.set_up then
    options.set_up(self)
  end
  assert(self.tui:open_terminal())
  local launch = { app = { cwd = self.test_home.project, no_extensions = true }, agent = {}, prompt = "", save = false }
  self.task = async.spawn(self.tui.run_until_exit, self.tui, launch)
  self.terminal:wait_for "◆ panto"
  self:wait_until_idle()
  return self
end

return M
