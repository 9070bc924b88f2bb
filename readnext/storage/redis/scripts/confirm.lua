-- Reports for many owners at once that their lists stand, up to a new position.
-- It follows fence.lua. KEYS: then owners, and the lists. ARGV: then the position, and for each its owner and the token expected.
-- Returns the numbers of those that are not as their owner left them.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local failed, confirmed = {}, {}
for number = 1, #KEYS - 2 do
  local lists, owner, expected = KEYS[number + 2], ARGV[2 * number + 2], ARGV[2 * number + 3]
  if redis.call('HGET', lists, '') == expected then
    local token = ARGV[3] .. expected:match(':.*')
    if token ~= expected then redis.call('HSET', lists, '', token) end
    table.insert(confirmed, now)
    table.insert(confirmed, owner)
  else
    table.insert(failed, number)
  end
end
if #confirmed > 0 then redis.call('ZADD', KEYS[2], unpack(confirmed)) end
return failed
