---@meta

---@alias panto.Style "anthropic_messages"|"openai_chat"|"openai_responses"
---@alias panto.LayerName "base"|"user"|"project"|"local"

--- A settings file.
---@class panto.ConfigSource
---@field file string Its path, or "(built-in)".
---@field values table
---@field text? string Nil if there is no such file.
---@field remembered? boolean It is state.toml.
---@field is_variable? boolean It is the environment variable that `file` names.

--- One config.toml, without the settings that lack trust.
--- `values.extensions.paths` are absolute, and the base layer's `rocks` begin with those of state.toml.
---@class panto.Layer: panto.ConfigSource
---@field name panto.LayerName
---@field dir string The directory of its config.toml and models.toml.
---@field content_dir string The directory of its prompt files and sources: `dir`, or `dir/agent` for the base layer.
---@field trusted boolean Its Lua, its plugins and its symlinks to outside the project may be used.
---@field rules_trusted boolean Its allow and deny rules may override the user's own.
---@field links? table<string, string> The target of each trusted symlink to outside the project. Nil allows any.
---@field code? table<string, true> The SHA-256 of each code file, as it was when trust was checked.
---@field left_out? string[][] The key paths that were removed from `values` because they lack trust.

---@class panto.ApiSettings
---@field timeout number The idle timeout of a request in seconds, or 0 for none.
---@field retries integer
---@field overload_timeout? number Seconds for which a rate-limited or overloaded request is retried.

--- The fields of a Config that are not settings.
---@class panto.ConfigMetadata
---@field cwd string
---@field layers panto.Layer[] From lowest to highest. Project and local are there only if `./.panto` is.
---@field sources panto.ConfigSource[] The merged sources, from lowest to highest.
---@field dirs table<panto.LayerName, string> A bundle has no project or local directory.
---@field bundle? string The directory of `panto run`.
---@field warnings string[] Messages about the values that were ignored.
---@field model_sources? panto.ConfigSource[] The models of the providers that extensions registered.
---@field keyless table<string, panto.Provider> The providers that were removed because their key is empty.

--- The merged settings, which are read-only. Any other table, such as `[mcp]` or one that panto does not know, is a field too.
---@class panto.Config: panto.ConfigMetadata
---@field defaults { model: string?, reasoning: string?, fallback_models: string[]? }
---@field api panto.ApiSettings
---@field compaction { keep_verbatim: integer, model: string?, avoid_price_tiers: boolean? }
---@field tui { theme: string?, editor: string?, tools_collapsed: boolean, [string]: any }
---@field extensions { allow: string[], deny: string[], paths: string[], rocks: string[], [string]: any }
---@field providers table<string, panto.Provider> Those that can be used.
---@field auth table<string, panto.AuthSession>
---@field other_agents? panto.OtherAgents Set by a workspace that reads the files of other agents.
---@field [string] any

--- An error in an `[auth.<name>]` or `[providers.<name>]` block.
---@class panto.BlockError
---@field message string
---@field field? string The invalid field, unless the block as a whole is invalid.

---@alias panto.AuthType "api_key"|"oauth_device"|"oauth_browser"

--- A resolved `[auth.<name>]` block.
---@class panto.AuthSession
---@field name string
---@field type panto.AuthType
---@field variables string[] The environment variables that it reads.
---@field key? string Of `api_key`; nil when empty.
---@field key_command? string Of `api_key`: a shell command that prints the key. `key` is then nil.
---@field command_state? { mutex: panto.Mutex, key: string? } The cached output of `key_command`.
---@field key_header? string The lowercase name of the header that holds the key, instead of the style's.
---@field is_bearer? true `key` is sent as a bearer token in every style.
---@field bearer_token? string Is sent in addition to `key`, where that goes in `x-api-key`.
---@field saved? true The block's key is empty, and `key` is the one that the user saved.
---@field display_name? string Replaces `name` in messages.
---@field login_hint? string Replaces the instruction to run `panto auth login`.
---@field [string] any

---@class panto.Provider
---@field name string
---@field protocol? string Set instead of the network fields.
---@field style? panto.Style
---@field endpoints table<panto.Style, string> Base URLs.
---@field base_url_variable? string The environment variable that supplies its `base_url`.
---@field auth? panto.AuthSession
---@field dialect? "codex"|"chatgpt"|"vertex"
---@field prompt_cache boolean
---@field extra_headers table<string, string>
---@field header_error? string A variable in `extra_headers` is not set, which fails each request.
---@field model_catalog_name string
---@field default_model? string

--- A selected model, with all that a request needs. Parameters that are nil are not sent.
---@class panto.Model
---@field ref string `provider:alias`
---@field provider panto.Provider
---@field alias string
---@field id string The wire model.
---@field style? panto.Style Nil for a protocol provider.
---@field base_url? string With no slash at the end. It may have a query.
---@field context_window? integer
---@field max_input_tokens? integer Set if a request may not fill the context window.
---@field max_tokens? integer
---@field reasoning_levels? string[]
---@field edit_tool? "edit"|"apply_patch" The tool with which the model changes part of a file.
---@field reasoning_level? string The active level, for display: "off", "high" and so on.
---@field reasoning? string OpenAI styles: "off", or "minimal" to "max".
---@field thinking? "disabled"|"enabled"|"adaptive" Anthropic style.
---@field effort? string Anthropic style.
---@field thinking_budget_tokens? integer Anthropic style.
---@field api_version? string Anthropic style.
---@field pricing? panto.Pricing
---@field notice? string A warning that the requested reasoning level is not the active one.

--- US dollars for a million tokens.
---@class panto.Prices
---@field input? number
---@field output? number
---@field cache_read? number
---@field cache_write? number

---@class panto.PriceTier: panto.Prices
---@field above integer Applies to the whole of a request with more input tokens than this.

---@class panto.Pricing: panto.Prices
---@field tiers? panto.PriceTier[]

---@class panto.Credentials
---@field token string
---@field oauth boolean Sent as a bearer token in every style, and worth refreshing after a 401.
---@field is_bearer? boolean An API key that is sent as a bearer token in every style.
---@field bearer_token? string Is sent in addition to `token`, where that goes in `x-api-key`.
---@field is_from_command? boolean `key_command` printed it, and may print a new one after a rejection.
---@field base_url? string Overrides the endpoint's.
---@field account_id? string
---@field exchanged? boolean It came from a token exchange, as Copilot's does.
