-- KEYS: each reader's history, then their notes. Returns both for each, as append.lua does for a request.
local answers = {}
for reader = 1, #KEYS, 2 do
  local history = redis.call('ZRANGE', KEYS[reader], 0, -1, 'WITHSCORES')
  for at = 2, #history, 2 do history[at] = tonumber(history[at]) end
  answers[#answers + 1] = {cmsgpack.pack(history), redis.call('HGETALL', KEYS[reader + 1])}
end
return answers
