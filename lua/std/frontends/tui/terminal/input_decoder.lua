--- Decodes terminal input into keys, text, pastes and query replies, regardless of how it is split into chunks.
local text = require "std.util.text"

local M = {}

local ESC <const> = "\27"
local PASTE_START <const> = "\27[200~"
local PASTE_END <const> = "\27[201~"
local MAX_PASTE_BYTES <const> = 32 << 20
local MAX_SEQUENCE_BYTES <const> = 4096
--- How long to wait for the rest of an incomplete input. A lone ESC is usually the Escape key, so its timeout is short.
local TIMEOUT_MS <const> = { escape = 25, sequence = 500, paste = 5000 }

local KEYS_BY_LETTER <const> = {
  A = "up",
  B = "down",
  C = "right",
  D = "left",
  F = "end",
  H = "home",
  M = "enter",
  P = "f1",
  Q = "f2",
  R = "f3",
  S = "f4",
}
-- stylua: ignore
local KEYS_BY_NUMBER <const> = {
  "home", "insert", "delete", "end", "pageup", "pagedown", "home", "end",
  [11] = "f1", [12] = "f2", [13] = "f3", [14] = "f4", [15] = "f5", [17] = "f6",
  [18] = "f7", [19] = "f8", [20] = "f9", [21] = "f10", [23] = "f11", [24] = "f12",
}
-- stylua: ignore
local KEYS_BY_CODE <const> = {
  [8] = "backspace", [9] = "tab", [13] = "enter", [27] = "escape", [32] = "space", [127] = "backspace",
  -- The keypad, in the kitty protocol.
  [57414] = "enter", [57417] = "left", [57418] = "right", [57419] = "up", [57420] = "down",
  [57421] = "pageup", [57422] = "pagedown", [57423] = "home", [57424] = "end", [57426] = "delete",
}
local KEYPAD_FIRST_CODE <const> = 57399
local KEYPAD_CHARACTERS <const> = "0123456789./*-+"
local FIRST_NON_LATIN_CODE <const> = 0x370
local FIRST_PRIVATE_USE_CODE <const> = 0xE000
local US_LETTERS <const> = "qwertyuiopasdfghjklzxcvbnm"
--- The characters on the keys of US_LETTERS, for terminals that do not report the code in the US layout.
local NON_LATIN_LAYOUTS <const> = {
  "йцукенгшщзфывапролдячсмить",
  "йцукенгшўзфівапролдячсміть",
  ";ςερτυθιοπασδφγηξκλζχψωβνμ",
  "/'קראטוןםפשדגכעיחלךזסבהנמצ",
}
local SHIFT <const>, ALT <const>, CTRL <const>, SUPER <const> = 1, 2, 4, 8
local MODIFIER_PREFIXES <const> = { { CTRL, "ctrl+" }, { ALT, "alt+" }, { SHIFT, "shift+" }, { SUPER, "super+" } }

--- Exactly one field is set.
---@class panto.TerminalInput
---@field key? string Such as "enter" or "ctrl+alt+left".
---@field text? string
---@field paste? string
---@field oversized? true A paste that exceeded MAX_PASTE_BYTES and was discarded.
---@field focus? boolean
---@field background? string `#rrggbb`
---@field attributes? true The reply to the device attributes query.

---@param name? string
---@param modifiers integer A bit mask. The bits of the lock keys are ignored.
---@return panto.TerminalInput?
local function create_key_input(name, modifiers)
  if not name then
    return nil
  end
  local prefix = ""
  for _, modifier in ipairs(MODIFIER_PREFIXES) do
    if modifiers & modifier[1] ~= 0 then
      prefix = prefix .. modifier[2]
    end
  end
  return { key = prefix .. name }
end

--- Returns the code that the key of the non-Latin character `code` has in the US layout, or `code` if that is unknown.
---@param code integer
---@return integer
local function find_us_layout_code(code)
  for _, characters in ipairs(NON_LATIN_LAYOUTS) do
    local offset = characters:find(utf8.char(code), 1, true)
    if offset then
      return US_LETTERS:byte((assert(utf8.len(characters, 1, offset))))
    end
  end
  return code
end

---@param code integer
---@param modifiers integer
---@param us_layout_code? integer As the terminal reported it.
---@return panto.TerminalInput?
local function decode_code_point(code, modifiers, us_layout_code)
  local is_text = modifiers & (ALT | CTRL | SUPER) == 0
  if not is_text and code >= FIRST_NON_LATIN_CODE and code < FIRST_PRIVATE_USE_CODE then
    code = us_layout_code or find_us_layout_code(code)
  end
  if code >= KEYPAD_FIRST_CODE then
    code = KEYPAD_CHARACTERS:byte(code - KEYPAD_FIRST_CODE + 1) or code
  end
  if KEYS_BY_CODE[code] and not (code == 32 and is_text) then
    return create_key_input(KEYS_BY_CODE[code], modifiers)
  elseif code < 32 then
    return create_key_input(code == 0 and "space" or string.char(code + 64):lower(), modifiers | CTRL)
  elseif code > 0x10FFFF or (code >= 0xD800 and code <= 0xF8FF) then
    return nil
  end
  local character = utf8.char(code)
  if is_text then
    return { text = modifiers & SHIFT ~= 0 and character:upper() or character }
  elseif character:find "^[A-Z]" then
    modifiers = modifiers | SHIFT
  end
  return create_key_input(character:lower(), modifiers)
end

---@param parameters string
---@param final_byte string
---@return panto.TerminalInput?
local function decode_control_sequence(parameters, final_byte)
  if parameters:find "^[<-?]" then
    return final_byte == "c" and { attributes = true } or nil
  elseif parameters == "" and (final_byte == "I" or final_byte == "O") then
    return { focus = final_byte == "I" }
  elseif parameters:find "^[%d:]*;%d*:3" then
    return nil -- A key release.
  end
  local numbers = {}
  for index, field in ipairs(text.split(parameters, ";")) do
    numbers[index] = math.tointeger(tonumber(field:match "^%d*"))
  end
  local modifiers = math.max((numbers[2] or 1) - 1, 0)
  if final_byte == "u" or (final_byte == "~" and numbers[1] == 27) then
    local code = numbers[final_byte == "u" and 1 or 3]
    local us_layout_code = math.tointeger(tonumber(parameters:match "^%d+:%d*:(%d+)" or ""))
    return code and decode_code_point(code, modifiers, us_layout_code)
  elseif final_byte == "Z" then
    return create_key_input("tab", SHIFT)
  elseif final_byte == "~" then
    return create_key_input(KEYS_BY_NUMBER[numbers[1]], modifiers)
  end
  return create_key_input(KEYS_BY_LETTER[final_byte], modifiers)
end

---@param data string
---@param index integer
---@param modifiers integer
---@return panto.TerminalInput?
---@return integer? next_index Nil if the character is incomplete.
local function decode_character(data, index, modifiers)
  if utf8.len(data, index, index) then
    local code = utf8.codepoint(data, index)
    return decode_code_point(code, modifiers), index + #utf8.char(code)
  elseif data:find("^[\xC2-\xF4][\x80-\xBF]?[\x80-\xBF]?$", index) then
    return nil, nil
  end
  return nil, index + 1
end

--- Decodes the operating system command (OSC) whose body starts at `index`.
---@param data string
---@param index integer
---@return panto.TerminalInput?
---@return integer? next_index Nil if the sequence is incomplete.
local function decode_osc_sequence(data, index)
  local body, next_index = data:match("^([^\a\27]*)\a()", index)
  if not body then
    body, next_index = data:match("^([^\a\27]*)\27\\()", index)
  end
  local red, green, blue = (body or ""):match "^11;rgba?:(%x%x)%x*/(%x%x)%x*/(%x%x)"
  return red and { background = "#" .. red .. green .. blue }, next_index
end

--- Decodes the input that starts with the ESC at `index`.
---@param data string
---@param index integer
---@return panto.TerminalInput?
---@return integer? next_index Nil if the sequence is incomplete.
local function decode_escape_sequence(data, index)
  local introducer = data:sub(index + 1, index + 1)
  if introducer == "[" or introducer == "O" then
    local parameters, final_byte, next_index = data:match("^([ -?]*)(.?)()", index + 2)
    if final_byte == "" then
      return nil, nil
    elseif final_byte:find "[@-~]" then
      return decode_control_sequence(parameters, final_byte), next_index
    end
    return nil, next_index - 1
  elseif introducer == "]" and not data:find("^%D", index + 2) then
    return decode_osc_sequence(data, index + 2)
  elseif introducer == ESC then
    -- Some terminals encode Alt with an arrow key as an ESC before the arrow's own sequence.
    local letter = data:match("^\27[%[O]([A-D])", index + 1)
    if letter then
      return create_key_input(KEYS_BY_LETTER[letter], ALT), index + 4
    end
    return { key = "escape" }, index + 1
  elseif introducer == "" then
    return nil, nil
  end
  return decode_character(data, index + 1, ALT)
end

--- Decodes the printable text at `index`, or else one control character or invalid byte.
---@param data string
---@param index integer
---@return panto.TerminalInput?
---@return integer? next_index Nil if the character is incomplete.
local function decode_text(data, index)
  local printable = data:match("^[^\0-\31\127]*", index)
  local length, invalid_index = utf8.len(printable)
  if not length then
    printable = printable:sub(1, invalid_index - 1)
  end
  if printable == "" then
    return decode_character(data, index, 0)
  end
  return { text = printable }, index + #printable
end

---@class panto.InputDecoder
---@field private buffered string The start of an incomplete input.
---@field private paste? { chunks: string[], size: integer }
local InputDecoder = {}
InputDecoder.__index = InputDecoder

---@private
---@param chunk string
function InputDecoder:append_to_paste(chunk)
  local paste = assert(self.paste)
  paste.size = paste.size + #chunk
  if paste.size <= MAX_PASTE_BYTES then
    table.insert(paste.chunks, chunk)
  end
end

---@private
---@return panto.TerminalInput
function InputDecoder:finish_paste()
  local paste = assert(self.paste)
  self.paste = nil
  if paste.size > MAX_PASTE_BYTES then
    return { oversized = true }
  end
  local content = text.to_valid_utf8(table.concat(paste.chunks)):gsub("\r\n?", "\n")
  return { paste = content }
end

---@private
---@return integer?
function InputDecoder:get_flush_timeout_ms()
  if self.paste then
    return TIMEOUT_MS.paste
  elseif self.buffered == ESC then
    return TIMEOUT_MS.escape
  elseif self.buffered ~= "" then
    return TIMEOUT_MS.sequence
  end
end

--- Returns the inputs that `chunk` completes. If an input remains incomplete, call `flush` after `timeout_ms`.
---@param chunk string
---@return panto.TerminalInput[]
---@return integer? timeout_ms
function InputDecoder:feed(chunk)
  local data = self.buffered .. chunk
  local index = 1
  local inputs = {}
  while index <= #data do
    local input, next_index
    if self.paste then
      local end_index = data:find(PASTE_END, index, true)
      -- The last bytes stay buffered, because they may be the start of PASTE_END.
      local last_index = end_index and end_index - 1 or math.max(#data - #PASTE_END, index - 1)
      self:append_to_paste(data:sub(index, last_index))
      index = last_index + 1
      if end_index then
        input = self:finish_paste()
        next_index = end_index + #PASTE_END
      end
    elseif data:sub(index, index + #PASTE_START - 1) == PASTE_START then
      self.paste = { chunks = {}, size = 0 }
      next_index = index + #PASTE_START
    elseif data:byte(index) == 27 then
      input, next_index = decode_escape_sequence(data, index)
    else
      input, next_index = decode_text(data, index)
    end
    if not next_index then
      break
    elseif input then
      table.insert(inputs, input)
    end
    index = next_index
  end
  self.buffered = #data - index < MAX_SEQUENCE_BYTES and data:sub(index) or ""
  return inputs, self:get_flush_timeout_ms()
end

--- Decodes the buffered bytes without waiting for more.
---@return panto.TerminalInput[]
function InputDecoder:flush()
  local buffered = self.buffered
  self.buffered = ""
  if self.paste then
    self:append_to_paste(buffered)
    return { self:finish_paste() }
  elseif buffered == ESC then
    return { { key = "escape" } }
  elseif buffered:find "^\27[ -~]$" then
    return { decode_code_point(buffered:byte(2), ALT) }
  end
  return {}
end

---@return panto.InputDecoder
function M.new()
  return setmetatable({ buffered = "" }, InputDecoder)
end

return M
