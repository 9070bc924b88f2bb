-- Reports for many owners at once that their lists stand, up to a new position.
-- It follows fence.lua. KEYS: then owners, and the lists. ARGV: then the lists' lifetime, the position, and for
-- each its owner and the token expected.
-- Returns the numbers of those that are not as their owner left them.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local failed = {}
for number = 1, #KEYS - 2 do
  local lists, owner, expected = KEYS[number + 2], ARGV[2 * number + 3], ARGV[2 * number + 4]
  if redis.call('HGET', lists, '') == expected then
    redis.call('HSET', lists, '', ARGV[4] .. expected:match(':.*'))
    redis.call('PEXPIRE', lists, ARGV[3])
    redis.call('ZADD', KEYS[2], now, owner)
  else
    table.insert(failed, number)
  end
end
return failed
