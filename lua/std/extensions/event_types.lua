---@meta
--- The names and the fields of the events that hooks receive, for editors.

---@alias panto.EventType
---| "*"
---| "session_start"
---| "session_switch"
---| "turn_start"
---| "input"
---| "user_message"
---| "user_shell"
---| "system_prompt"
---| "before_request"
---| "request"
---| "provider_request"
---| "provider_response"
---| "model_change"
---| "text_delta"
---| "thinking_delta"
---| "tool_call_delta"
---| "tool_call"
---| "tool_start"
---| "tool_end"
---| "tool_result"
---| "usage"
---| "retry"
---| "compact"
---| "compaction"
---| "branch"
---| "before_turn_end"
---| "turn_end"
---| "result"
---| "error"
---| "shutdown"

---@class panto.TextEvent: panto.Event
---@field text string

---@class panto.ToolEvent: panto.Event
---@field id string
---@field name string The tool's declared name.
---@field input any
---@field nested? boolean An extension made the call with `ctx.call_tool`.
---@field parent_id? string The call whose handler did so.

---@class panto.ToolResultEvent: panto.ToolEvent
---@field output string
---@field is_error boolean
---@field details? table

---@class panto.RequestEvent: panto.Event
---@field model string
---@field system string[]
---@field messages panto.Message[]
---@field tools panto.ToolDeclaration[]

---@class panto.ProviderRequestEvent: panto.Event
---@field model string
---@field url string
---@field headers table<string, string>
---@field body table

---@class panto.ProviderResponseEvent: panto.Event
---@field model string
---@field status integer
---@field headers table<string, string>

---@class panto.ModelChangeEvent: panto.Event
---@field model string
---@field previous string
---@field reasoning? string

---@class panto.TurnEndEvent: panto.TextEvent
---@field value? any
---@field continuation_count integer

---@class panto.SessionSwitchEvent: panto.Event
---@field reason "new"|"resume"|"fork"
---@field id? string The session to resume.

---@class panto.UserShellEvent: panto.Event
---@field command string
---@field is_recorded boolean False for `!!command`.
