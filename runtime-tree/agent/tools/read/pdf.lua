--- Extracts the text of a PDF with poppler's `pdftotext`, which runs in the sandbox.
local panto = require "panto"

local M = {}

local MAX_PDF_BYTES <const> = 100 << 20
local MAX_TEXT_BYTES <const> = 16 << 20
local TIMEOUT_MS <const> = 60000
local MAX_ERROR_BYTES <const> = 300

--- Replaces the form feed that ends each page with a heading before the page.
---@param text string
---@return string
local function label_pages(text)
  local pages = {}
  for page in text:gsub("[^\f]$", "%0\f"):gmatch "([^\f]*)\f" do
    table.insert(pages, ("[Page %d]\n%s\n"):format(#pages + 1, page:match "^.*[^\n]" or ""))
  end
  return table.concat(pages)
end

---@async
---@param file panto.File
---@param ctx panto.ToolContext
---@return string? text
---@return string? err
function M.extract_text(file, ctx)
  local program = panto.proc.which "pdftotext"
  if not program then
    return nil, file.path .. ": is a PDF, and reading one requires pdftotext. Install poppler-utils (or poppler)."
  end
  local data, read_error = file:read_all(MAX_PDF_BYTES)
  if not data then
    return nil, read_error
  end
  local output = { stdout = {}, stderr = {} }
  local byte_count = 0
  ---@type panto.RunOptions
  local options = { program, "-layout", "-enc", "UTF-8", "-", "-", input = data, timeout_ms = TIMEOUT_MS }
  function options.on_output(chunk, name)
    byte_count = byte_count + #chunk
    if byte_count <= MAX_TEXT_BYTES then
      table.insert(output[name], chunk)
    end
  end
  local result, err = panto.proc.run(ctx.permissions:confine(options))
  if not result then
    return nil, err
  elseif result.timed_out or byte_count > MAX_TEXT_BYTES then
    local message = "%s: exceeds the limit of %d s or %s of text. Extract some pages with pdftotext -f FIRST -l LAST."
    return nil, message:format(file.path, TIMEOUT_MS // 1000, panto.text.format_byte_size(MAX_TEXT_BYTES))
  elseif result.code ~= 0 then
    local cause = panto.text.summary(table.concat(output.stderr), MAX_ERROR_BYTES)
    return nil, ("%s: pdftotext failed with exit code %d: %s"):format(file.path, result.code, cause)
  end
  local text = table.concat(output.stdout)
  if panto.text.is_blank(text) then
    return nil, file.path .. ": the PDF contains no text. Render its pages with pdftoppm -png, and read those images."
  end
  return label_pages(text)
end

return M
