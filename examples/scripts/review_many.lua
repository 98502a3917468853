--- Reviews the files in its arguments concurrently, with one agent for each file:
---   panto lua review_many.lua src/*.c
local panto = require "panto"

local reviews = {}
for index, file in ipairs(arg) do
  reviews[index] = function()
    local agent = panto.agent { system = "Name the worst bug in the file, in one line.", tools = { "std.read" } }
    local result, err = agent:run("Review " .. file)
    return result and result.text or "failed: " .. err
  end
end

for index, review in ipairs(panto.async.all(reviews)) do
  print(arg[index] .. ": " .. panto.text.inert(review))
end
