-- It follows context.lua. KEYS: each reader's history, then their notes. ARGV: the time, and the longest history.
-- Returns each reader's context, as append.lua does for a request.
local answers = {}
for reader = 1, #KEYS, 2 do
  answers[#answers + 1] = context_of(tonumber(ARGV[1]), KEYS[reader], KEYS[reader + 1], tonumber(ARGV[2]))
end
return answers
