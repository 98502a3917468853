--- Sends one request to a model and reads its streamed reply.
local ResponseBuilder = require "std.services.providers.response_builder"
local async = require "std.system.async"
local event_coalescer = require "std.services.providers.event_coalescer"
local http = require "std.system.http"
local json = require "std.json"
local lazy_require = require "std.util.lazy_require"
local request_builder = require "std.services.providers.request_builder"
local sse = require "std.util.sse"
local styles = require "std.services.providers.styles"
local text = require "std.util.text"

local errors = lazy_require "std.services.providers.errors"
local truncation = lazy_require "std.services.providers.truncation"

local M = {}

local MAX_ERROR_BODY_BYTES <const> = 1 << 20
-- Readers retain signatures, ids and encrypted items, which do not count towards the size of a reply.
local MAX_OTHER_EVENT_BYTES <const> = 128 << 20
local BODY_PREFIX_BYTES <const> = 4096
-- No server truncates a prompt to fewer tokens, so a lower count is a placeholder.
local MIN_TRUNCATED_TOKENS <const> = 1000
local DRAIN_TIMEOUT_MS <const> = 50

--- Drains and closes the previous response. A reply is returned at its final event, but the connection can be reused
--- only after the body has ended. After one timeout, later responses are closed without draining.
---@async
---@param cache panto.ProviderCache
local function release_previous_response(cache)
  local response <close> = cache.previous_response
  cache.previous_response = nil
  if response and not cache.is_server_slow then
    cache.is_server_slow = not response:drain(DRAIN_TIMEOUT_MS)
  end
end

--- Decodes JSON from a server that splits text between the bytes or the surrogates of a character.
---@param data string
---@return any
local function decode_lenient_json(data)
  return (json.decode(text.to_valid_utf8(data):gsub("\\u[dD][89a-fA-F]%x%x", "\\ufffd"), true))
end

---@param builder panto.ResponseBuilder
---@param read_event panto.StreamReader
---@return panto.SseHandler
local function create_event_handler(builder, read_event)
  local decode = json.decode
  return function(data, is_error)
    if builder.is_done then
      return
    end
    local event = decode(data, true) or decode_lenient_json(data)
    if is_error then
      builder:set_error(event or data)
    elseif type(event) == "table" then
      local delta_field = read_event(event)
      if not delta_field then
        builder.other_event_bytes = builder.other_event_bytes + #data
      end
      return delta_field
    elseif text.trim(data) == "[DONE]" then
      builder.is_done = builder.is_complete or builder.ends_with_marker
    elseif not text.is_blank(data) then
      builder.is_done = true
      builder.malformed_event = data
    end
  end
end

--- Passes `chunk` to the parser and emits the resulting deltas. Returns a failure if the stream must be abandoned.
---@param parser panto.SseParser
---@param chunk? string Nil at the end of the body.
---@param builder panto.ResponseBuilder
---@param model panto.Model
---@param emit panto.Emit
---@return panto.Failure?
local function process_chunk(parser, chunk, builder, model, emit)
  -- The readers assume that each field has its documented type, so a field of another type raises here.
  local ok, is_within_limit = pcall(parser.feed, parser, chunk)
  builder:flush_events(emit)
  if not ok or builder.malformed_event then
    return errors.create_malformed_event_failure(model, builder.malformed_event)
  elseif not is_within_limit then
    return errors.create_size_failure(model, "a stream event", sse.EVENT_LIMIT)
  elseif builder.size > ResponseBuilder.SIZE_LIMIT then
    return errors.create_size_failure(model, "a reply", ResponseBuilder.SIZE_LIMIT)
  elseif builder.other_event_bytes > MAX_OTHER_EVENT_BYTES then
    return errors.create_size_failure(model, "a stream", MAX_OTHER_EVENT_BYTES)
  end
  return nil
end

---@async
---@param response panto.HttpResponse
---@param builder panto.ResponseBuilder
---@param model panto.Model
---@param emit panto.Emit
---@return panto.Failure?
local function read_stream(response, builder, model, emit)
  local read_event = styles[model.style].stream.create_reader(builder)
  local parser = sse.parser(create_event_handler(builder, read_event), event_coalescer.coalesce_events)
  local body_prefix = ""
  repeat
    local chunk, err, error_code = response:read()
    if err and not builder.is_complete then
      local failure = errors.create_transport_failure(model, err, error_code)
      failure.has_output = builder.size > 0
      return failure
    end
    if chunk and #body_prefix < BODY_PREFIX_BYTES then
      body_prefix = body_prefix .. chunk:sub(1, BODY_PREFIX_BYTES)
    end
    local failure = process_chunk(parser, chunk, builder, model, emit)
    if failure then
      return failure
    end
  until builder.is_done or not chunk

  if builder.on_end and not builder.error and (builder.is_done or builder.is_complete) then
    builder.on_end()
    builder:flush_events(emit)
  end
  if builder.error then
    return errors.create_stream_failure(model, builder.error, builder.size > 0)
  elseif not (builder.is_done or builder.is_complete) then
    return errors.create_incomplete_stream_failure(model, response, parser.has_events and "" or body_prefix)
  end
  return nil
end

--- Returns a failure if `usage` shows that the server has not read all of `request`. Its reply is then invalidated.
---@param request panto.Request
---@param usage? panto.Usage
---@param emit panto.Emit
---@return panto.Failure?
local function check_truncation(request, usage, emit)
  local model = request.model
  local is_self_hosted = model.style == "openai_chat" and not model.pricing
  if not usage or not (is_self_hosted or assert(request.cache.target).quirks.drops_messages) then
    return nil
  end
  local token_count = usage.input + usage.cache_read + usage.cache_write
  if token_count < MIN_TRUNCATED_TOKENS or not truncation.is_truncated(request, token_count) then
    return nil
  end
  local failure = errors.create_truncation_failure(model, token_count)
  emit { type = "retry", attempt = 1, retries = 1, delay_ms = 0, message = failure.cause }
  return failure
end

--- Loads the stream reader of `model` in another task, which runs while the request is in flight.
---@param model panto.Model
local function preload_reader(model)
  async.spawn(function()
    return styles[model.style].stream.create_reader
  end)
end

---@async
---@param request panto.Request
---@param credentials panto.Credentials
---@param emit panto.Emit
---@param partial panto.Partial
---@return panto.Message? reply
---@return panto.Failure? failure
function M.send_request(request, credentials, emit, partial)
  local model = request.model
  local cache = request.cache
  local is_first_request = cache.target == nil
  local http_request, declared_names = request_builder.build_request(request, credentials)
  if request.on_http_request then
    request.on_http_request(http_request)
  end
  release_previous_response(cache)
  if is_first_request then
    preload_reader(model)
  end
  local response, err, error_code = http.request(http_request)
  if not response then
    return nil, errors.create_transport_failure(model, err --[[@as string]], error_code)
  end

  local builder = ResponseBuilder.new(model, declared_names)
  if request.tools[1] and not assert(cache.target).quirks.parses_calls then
    builder.inline_tools = request.tools
  end
  local failure
  local _ <close> = async.defer(function()
    if cache.previous_response ~= response then
      response:close()
      partial.message = builder:build_partial_message(emit, failure) or partial.message
    end
  end)
  if request.on_http_response then
    request.on_http_response(response)
  end
  if response.status >= 300 then
    failure = errors.create_http_failure(model, response, response:read_all(MAX_ERROR_BODY_BYTES) or "")
  else
    failure = read_stream(response, builder, model, emit) or check_truncation(request, builder.usage, emit)
  end
  if failure then
    return nil, failure
  end
  cache.previous_response = response
  return builder:build_message()
end

return M
