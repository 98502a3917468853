--- The deviations of particular servers from their wire style.
local http = require "std.system.http"
local tables = require "std.util.tables"

local M = {}

---@class panto.Quirks
---@field origin_pattern? string Matches the server's origin.
---@field codex? boolean The ChatGPT backend's dialect of Responses.
---@field chatgpt? boolean The restrictions on Responses requests that a ChatGPT plan pays for.
---@field vertex? boolean Google Vertex AI's dialect of Messages.
---@field copilot? boolean
---@field alternates_roles? boolean Its chat template rejects a user message after another one or after a tool result.
---@field drops_messages? boolean Omits the oldest messages of a prompt that exceeds its context window.
---@field parses_calls? boolean Chat: always reports tool calls as such, so markup in the text is only text.
---@field marks_blocks? boolean Messages: accepts cache markers only on blocks, as gateways to Bedrock and Vertex do.
---@field no_eager_input? boolean Messages: rejects `eager_input_streaming`.
---@field no_reasoning_summary? boolean Responses: rejects `reasoning.summary`, as for an unverified organization.
---@field needs_instructions? boolean Responses: rejects a request without `instructions`.
---@field limit_field? string Chat: the field that replaces `max_completion_tokens`.
---@field cache_key? boolean Chat: accepts `prompt_cache_key`, which other servers may reject.
---@field router? boolean Chat: accepts `reasoning = { effort }`, and `cache_control` for Claude.
---@field thinking_switch? boolean Chat: accepts `thinking = { type }`.
---@field reasoning_required? boolean Chat: requires `reasoning_content` in each assistant message.
---@field signed_calls? boolean Chat: requires a thought signature on the first call of each reply.
---@field short_ids? boolean Chat: requires call ids of nine letters or digits.
---@field no_user_after_tool? boolean Chat: requires an assistant message between a tool message and a user message.
---@field no_stream_options? boolean Chat: reports usage without `stream_options`.

--- By the server's name in the model catalog.
---@type table<string, panto.Quirks>
local SERVERS <const> = {
  openai = { origin_pattern = "//api%.openai%.com$", cache_key = true, parses_calls = true },
  openrouter = { origin_pattern = "[/.]openrouter%.ai$", router = true },
  deepseek = {
    origin_pattern = "%.deepseek%.com$",
    limit_field = "max_tokens",
    thinking_switch = true,
    reasoning_required = true,
  },
  ollama = { origin_pattern = ":11434$", limit_field = "max_tokens", drops_messages = true },
  google = { origin_pattern = "//generativelanguage%.googleapis%.com$", signed_calls = true, parses_calls = true },
  mistral = {
    origin_pattern = "%.mistral%.ai$",
    limit_field = "max_tokens",
    short_ids = true,
    no_user_after_tool = true,
    no_stream_options = true,
  },
  ["github-copilot"] = { origin_pattern = "%.githubcopilot%.com$", copilot = true, parses_calls = true },
}
local CATALOG_ALIASES <const> = { gemini = "google", copilot = "github-copilot" }

--- Identifies the server by its origin or, behind a proxy, by the provider's catalog name, and returns its quirks.
---@param model panto.Model
---@param base_url string
---@param credentials panto.Credentials
---@return panto.Quirks
function M.detect_quirks(model, base_url, credentials)
  local catalog_name = model.provider.model_catalog_name
  local known_quirks = SERVERS[CATALOG_ALIASES[catalog_name] or catalog_name]
  local url = http.parse_url(base_url)
  for _, server_quirks in pairs(SERVERS) do
    if url and url.origin:find(server_quirks.origin_pattern) then
      known_quirks = server_quirks
    end
  end
  local quirks = tables.merge(known_quirks)
  quirks.codex = model.provider.dialect == "codex"
  quirks.chatgpt = model.provider.dialect == "chatgpt"
  quirks.copilot = quirks.copilot or credentials.exchanged
  quirks.vertex = model.provider.dialect == "vertex"
  quirks.marks_blocks = quirks.copilot or quirks.vertex
  return quirks
end

return M
