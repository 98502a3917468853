--- The wire styles, by name. Each module loads when one of its fields is first read.
local lazy_require = require "std.util.lazy_require"

local anthropic_request = lazy_require "std.services.providers.anthropic_messages.request"
local anthropic_stream = lazy_require "std.services.providers.anthropic_messages.stream"
local chat_request = lazy_require "std.services.providers.openai_chat.request"
local chat_stream = lazy_require "std.services.providers.openai_chat.stream"
local responses_request = lazy_require "std.services.providers.openai_responses.request"
local responses_stream = lazy_require "std.services.providers.openai_responses.stream"

--- Encodes the requests of one wire style.
---@class panto.RequestWriter
---@field MESSAGES_FIELD string The field of the body that holds the conversation.
---@field MAX_ID_LENGTH integer The maximum length of a call id.
---@field PRESERVES_OWN_IDS? boolean The ids that the model generated are sent back unchanged, whatever their format.
---@field is_reasoning_bound fun(model: panto.Model): boolean Whether a reasoning signature covers all earlier input.
---@field build_url fun(base_url: string, target: panto.Target): string
---@field build_headers fun(target: panto.Target, credentials: panto.Credentials, session_id: string?): table
---@field build_parameters fun(target: panto.Target, request: panto.Request): table Returns the body's scalar settings.
---@field build_preamble panto.PreambleBuilder
---@field build_items fun(target: panto.Target, round: panto.Round): table[]
---@field mark_last_item? fun(target: panto.Target, item_json: string): string Modifies the last item, for one request.

--- Returns the body's fields for the system prompt and the tools, and up to two first items of the conversation.
---@alias panto.PreambleBuilder fun(target: panto.Target, system: string[], tools: panto.ToolDeclaration[]): table, ...: table?

--- Reads one decoded event into a `panto.ResponseBuilder`, and sets its `is_done` or `error` at the end of the stream.
--- If the event only appended the string in one JSON field, returns the name of that field, as a `panto.SseHandler` does.
---@alias panto.StreamReader fun(event: table): string?

---@class panto.WireStyle
---@field request panto.RequestWriter
---@field stream { create_reader: fun(builder: panto.ResponseBuilder): panto.StreamReader }

---@type table<panto.Style, panto.WireStyle>
return {
  anthropic_messages = { request = anthropic_request, stream = anthropic_stream },
  openai_chat = { request = chat_request, stream = chat_stream },
  openai_responses = { request = responses_request, stream = responses_stream },
}
