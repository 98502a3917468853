---@diagnostic disable: undefined-global
-- luacheck: read globals fs
local WordCount = {}

local function list_top_words(content, max_words)
  local counts, words = {}, {}
  for word in content:lower():gmatch "[%w\128-\255]+" do
    if not counts[word] then
      table.insert(words, word)
    end
    counts[word] = (counts[word] or 0) + 1
  end
  table.sort(words, function(a, b)
    if counts[a] ~= counts[b] then
      return counts[a] > counts[b]
    end
    return a < b
  end)
  local lines = {}
  for index = 1, math.min(max_words, #words) do
    lines[index] = ("%s %d"):format(words[index], counts[words[index]])
  end
  return table.concat(lines, "\n")
end

function WordCount.new(config)
  local function count_file_words(path)
    local content, err = fs.read(path)
    if not content then
      return nil, err
    end
    return list_top_words(content, config.top)
  end
  return {
    exports = { list_top_words = list_top_words },
    tools = {
      {
        name = "wordcount.top",
        description = "Lists the most frequent words of a file.",
        schema = { type = "object", properties = { path = { type = "string" } }, required = { "path" } },
        handler = function(input)
          return count_file_words(input.path)
        end,
      },
    },
    commands = {
      { name = "words", description = "Count a file's words", arguments = "PATH", handler = count_file_words },
    },
  }
end

return WordCount
