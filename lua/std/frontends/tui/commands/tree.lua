--- /tree: shows the branches of a session, and continues from any point in them.
local json = require "std.json"
local messages = require "std.services.message"
local tables = require "std.util.tables"
local text = require "std.util.text"

local M = {}

local MAX_LABEL_BYTES <const> = 100
local MAX_INDENT_COLUMNS <const> = 24

---@class panto.TreeNode
---@field entry? panto.SessionEntry Nil for the root.
---@field children panto.TreeNode[]
---@field label? string Set by `session:set_label` on one of its entries.
---@field last_id? integer The entry to continue from: this node's, or the last of its tool results.

--- Builds a tree of the prompts, replies and compactions. Every other entry belongs to the node of its parent.
---@param session panto.Session
---@return panto.TreeNode root
---@return table<integer, panto.TreeNode> nodes_by_id
local function build_tree(session)
  local root = { children = {} }
  local nodes_by_id = {}
  for _, entry in ipairs(session.entries) do
    local node = nodes_by_id[entry.parent] or root
    if entry.type == "compaction" or (entry.message and entry.message.role ~= "tool" and not entry.message.notice) then
      local child = { entry = entry, children = {}, last_id = entry.id }
      table.insert(node.children, child)
      node = child
    elseif entry.type ~= "move" and entry.parent == node.last_id then
      node.last_id = entry.id
    end
    node.label = session.labels[entry.id] or node.label
    nodes_by_id[entry.id] = node
  end
  return root, nodes_by_id
end

---@param reply panto.Message
---@param ui panto.Ui
---@return string
local function describe_reply(reply, ui)
  local parts = {}
  local reply_text = messages.text(reply)
  if not text.is_blank(reply_text) then
    table.insert(parts, text.summary(reply_text, MAX_LABEL_BYTES))
  end
  local call_titles = tables.map(messages.select(reply, "tool_call"), function(call)
    local view = ui.describe { name = call.name, input = json.decode(call.arguments, true) or {} }
    return view and text.summary(view.title, MAX_LABEL_BYTES) or messages.to_wire_name(call.name)
  end)
  if call_titles[1] then
    table.insert(parts, ("[%s]"):format(table.concat(call_titles, ", ")))
  end
  return parts[1] and table.concat(parts, " ") or "(no answer)"
end

---@param entry panto.SessionEntry
---@param ui panto.Ui
---@return string
local function describe_entry(entry, ui)
  if not entry.message then
    return "compacted: " .. text.summary(entry.summary, MAX_LABEL_BYTES)
  elseif entry.message.role == "user" then
    return "you: " .. text.summary(messages.words(entry.message), MAX_LABEL_BYTES)
  end
  return "panto: " .. describe_reply(entry.message, ui)
end

--- Lists the nodes in depth-first order. The indentation increases only where the conversation forks.
---@param root panto.TreeNode
---@param ui panto.Ui
---@return { label: string, node: panto.TreeNode, description: string? }[]
local function list_choices(root, ui)
  local choices = {}
  local stack = { { node = root, prefix = "", indent = "" } }
  while stack[1] do
    local item = table.remove(stack)
    local children = item.node.children
    if item.node.entry then
      local label = item.node.label and ("[%s] "):format(item.node.label) or ""
      table.insert(choices, { label = item.prefix .. label .. describe_entry(item.node.entry, ui), node = item.node })
    end
    for index = #children, 1, -1 do
      local child = { node = children[index], prefix = item.indent, indent = item.indent }
      if #children > 1 then
        local is_last = index == #children
        child.prefix = item.indent .. (is_last and "└ " or "├ ")
        if utf8.len(item.indent) < MAX_INDENT_COLUMNS then
          child.indent = item.indent .. (is_last and "  " or "│ ")
        end
      end
      table.insert(stack, child)
    end
  end
  return choices
end

---@async
---@param ctx panto.TuiContext
---@return nil
---@return string? err
function M.navigate_tree(ctx)
  local root, nodes_by_id = build_tree(ctx.session)
  local choices = list_choices(root, ctx.ui)
  if not choices[1] then
    return nil, "the conversation is empty"
  end
  local current_node = nodes_by_id[ctx.session.leaf]
  local current_index
  for index, choice in ipairs(choices) do
    if choice.node == current_node then
      choice.description = "← here"
      current_index = index
    end
  end
  local title = "Continue after a reply, or rewrite one of your prompts"
  local choice = ctx.ui.select(title, choices, { default = current_index })
  if not choice then
    return nil
  end
  local entry = assert(choice.node.entry)
  if entry.message and entry.message.role == "user" then
    ctx.agent:branch(entry.parent)
    ctx.tui.offer_prompt(entry.message)
  elseif choice.node ~= current_node then
    ctx.agent:branch(choice.node.last_id)
  end
end

return M
