---@meta

---@class panto.ToolDeclaration
---@field name string The declared name.
---@field description string
---@field schema_json string The encoded JSON Schema of the input.
---@field grammar? string The Lark grammar of the argument `input`, for an API that has free-form tools.
---@field server_tool? table<string, table> By wire style, a declaration that is sent unchanged instead.

--- The input of a provider. A list that is passed again must be unchanged, except that `messages` may have grown.
---@class panto.Request
---@field model panto.Model
---@field system string[]
---@field messages panto.Message[]
---@field tools panto.ToolDeclaration[]
---@field api panto.ApiSettings
---@field session_id string Stable for a conversation. It is the key of the server's prompt cache.
---@field cache panto.ProviderCache The caller passes an empty table, and then the same table with each later request.
---@field responsive_providers table<string, true> The providers that have replied, which shows that their settings are
--- correct. The provider adds to it, and the caller shares it between all agents.
---@field stale_before? integer Messages before this index were answered under another prompt, tool list or history.
---@field temperature? number
---@field on_http_request? async fun(http_request: panto.HttpRequest) May modify each attempt before it is sent.
---@field on_http_response? async fun(response: panto.HttpResponse) Called when the headers have arrived.
---@field input_tokens? integer The estimated size of the input.
---@field max_output_tokens? integer The provider sets it when a server rejects a larger output reservation.
---@field without_reasoning? boolean Omits all earlier reasoning. The provider sets it when a server rejects a signature.

---@class panto.RequestRecord
---@field request panto.Request
---@field message_count integer The length of its `messages`, which may have grown since.
---@field sent_at integer In Unix seconds.

--- The state that a provider keeps between the requests of one conversation.
---@class panto.ProviderCache
---@field target? panto.Target
---@field previous_response? panto.HttpResponse Its body may not have ended yet.
---@field last_request? panto.RequestRecord The agent sets it after a reply that reports the use of a prompt cache.
---@field is_server_slow? boolean Draining a body has timed out.

---@class (partial) panto.Model
---@field warmed_at_ms? integer The time of the last `warm_connection` request, on the clock of `uv.now`.

--- Receives the events of a request: `text_delta {text}`, `thinking_delta {text}`, `tool_call_delta {name, size}`,
--- `retry {attempt, retries, delay_ms, remaining_ms, message}`, which invalidates the earlier deltas, and
--- `spend {usage, cost}` for an attempt that did not finish.
---@alias panto.Emit fun(event: panto.Event)

---@class panto.ProviderFailure
---@field message string
---@field overflow? boolean The conversation does not fit the model's context window.
---@field overloaded? boolean The server is rate limiting, overloaded or unavailable.
---@field is_unavailable? boolean The model cannot serve any request at present, so another model may succeed.
---@field cause? string The message without its hint.
---@field status? integer

--- After a failure or a cancellation, `message` holds the content received so far, with `stop` "error" or "aborted".
---@alias panto.Partial { message: panto.Message? }

--- Requests one reply.
---@alias panto.Complete
---| async fun(request: panto.Request, emit: panto.Emit, partial: panto.Partial): panto.Message?, panto.ProviderFailure?
