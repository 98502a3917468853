-- A scripted model on loopback that supports all three wire styles, and rejects with 400 what the real APIs reject.
--
--   local server <close> = model_server.start {
--     "a plain reply",
--     { thinking = "hm", text = "Looking.", calls = { { name = "shell", input = { command = "ls" } } } },
--     { status = 429, headers = { ["retry-after"] = "0" }, body = "slow down" },
--     function(request) return "you said " .. request.prompt end,   -- runs in a task, so it may wait
--     otherwise = "the reply after the list is exhausted",             -- without it: 400
--   }
--   test_home:configure(server:format_config "openai_chat")   -- defines `mock:m`; the default style is Anthropic's
--
-- A reply has any of:
--   text, thinking   a string, or a list of deltas
--   calls            { name (on the wire), input or arguments (raw text), id? }
--   usage            { input, cache_read, cache_write, output }; 10 in and 5 out by default
--   stop             "length" or "refusal"
--   pace_ms          a pause before each delta
--   gate             a function that is called, and may wait, after the last delta
--   hang, reset      after the last delta: send nothing more, or reset the connection
--   error            after the last delta: { type, message } as an error event
--   hold             keep the body open after the final event
-- or `status` with `body` (text or a table) and `headers`; or `raw`, a complete stream, split every `piece_size` bytes.
--
-- Each of `server.requests` has `path`, `headers`, `raw` (the body's text), `body` (decoded) and `style`, and also:
--   model, system (one text), tools (wire names), users (texts), prompt (the last of them), assistants (texts),
--   calls { id, name, input }, results { id, text, is_error (Anthropic only) }, images (a count)
-- `server.rejected` lists the reasons for each 400 that the script did not ask for.
-- `server:add_replies(...)` appends replies.
local async = require "std.system.async"
local http_server = require "support.http_server"
local json = require "std.json"
local model_requests = require "support.model_requests"
local model_streams = require "support.model_streams"
local tables = require "std.util.tables"

local M = { STYLES = { "anthropic_messages", "openai_chat", "openai_responses" }, KEY = "sk-mock-0123456789abcdef" }

local STYLE_BY_PATH = { messages = "anthropic_messages", completions = "openai_chat", responses = "openai_responses" }
local SSE_HEADERS = { ["content-type"] = "text/event-stream" }

local function reject_request(reply, status, message)
  reply:send(status, json.encode { type = "error", error = { type = "invalid_request_error", message = message } })
end

local function wait_for_disconnect(reply)
  repeat
  until not reply.socket:read()
end

local function send_raw(reply, step)
  reply:head(200, step.headers or SSE_HEADERS)
  local size = step.piece_size or math.max(#step.raw, 1)
  for offset = 1, #step.raw, size do
    reply:write(step.raw:sub(offset, offset + size - 1))
  end
  reply:finish()
end

local function send_stream(reply, step, style, request_number)
  local events, last_delta_index = model_streams.render_events(style, step, request_number)
  reply:head(200, tables.merge(SSE_HEADERS, step.headers))
  if step.pace_ms then
    for index = 1, last_delta_index do
      async.sleep(step.pace_ms)
      reply:write(events[index])
    end
  else
    reply:write(table.concat(events, "", 1, last_delta_index))
  end
  if step.gate then
    step.gate()
  end
  if step.hang then
    return wait_for_disconnect(reply)
  elseif step.reset then
    return reply:reset()
  end
  reply:write(
    step.error and model_streams.render_error(style, step.error) or table.concat(events, "", last_delta_index + 1)
  )
  if step.hold then
    return wait_for_disconnect(reply)
  end
  reply:finish()
end

-- These two functions accept any server that has a `url`.
function M.get_base_url(server, style)
  return server.url .. (style == "anthropic_messages" and "" or "/v1")
end

-- `[defaults]` comes last, so that more of its keys can be appended.
function M.format_config(server, style)
  style = style or "anthropic_messages"
  local template = '[auth.mock]\nkey = "%s"\n\n[providers.mock]\nstyle = "%s"\nbase_url = "%s"\nauth = "mock"\n\n'
  return template:format(M.KEY, style, M.get_base_url(server, style)) .. '[defaults]\nmodel = "mock:m"\n'
end

function M.start(script)
  local steps = tables.concat_lists(script)
  local used_count = 0
  local server =
    { requests = {}, rejected = {}, warmup_count = 0, get_base_url = M.get_base_url, format_config = M.format_config }

  local function handle_request(request, reply)
    local style = request.method == "POST" and STYLE_BY_PATH[request.path:match "(%w+)$"]
    if request.method == "HEAD" then
      server.warmup_count = server.warmup_count + 1
      return reply.socket:write "HTTP/1.1 404 Scripted\r\ncontent-length: 0\r\n\r\n"
    elseif not style then
      return reject_request(reply, 404, "no such path")
    end
    request.style = style
    request.raw = request.body
    local validation_error = model_requests.parse_request(request)
    table.insert(server.requests, request)
    local step = steps[used_count + 1] or (script and script.otherwise)
    if validation_error or not step then
      local reason = validation_error or "the script has no more replies"
      table.insert(server.rejected, reason)
      return reject_request(reply, 400, reason)
    end
    used_count = math.min(used_count + 1, #steps)
    local request_number = #server.requests
    step = type(step) == "function" and step(request) or step
    step = type(step) == "string" and { text = step } or step
    if step.status then
      reply:send(step.status, type(step.body) == "table" and json.encode(step.body) or step.body, step.headers)
    elseif step.raw then
      send_raw(reply, step)
    else
      send_stream(reply, step, style, request_number)
    end
  end

  server.http = http_server.start(handle_request)
  server.url = server.http.url
  server.close = server.http.close

  function server.add_replies(_, ...)
    tables.extend(steps, { ... })
  end

  return setmetatable(server, { __close = server.close })
end

return M
