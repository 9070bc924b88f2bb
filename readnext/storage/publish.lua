-- Applies one owner's changes to its lists, and tells the gateways.
-- KEYS: lists, owners, changes, marks. ARGV: the token expected, the new token, the owner, the lists'
-- lifetime, the changes for gateways, then pairs of name and value (empty to delete).
-- Returns 0 if the lists are not as the owner left them, having been lost or written by another.
local lists, owners, changes, marks = unpack(KEYS)
local expected, token, owner, lifetime, news = unpack(ARGV, 1, 5)
if (redis.call('HGET', lists, '') or '') ~= expected then return 0 end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
for at = 6, #ARGV, 2 do
  if ARGV[at + 1] == '' then
    redis.call('HDEL', lists, ARGV[at])
  else
    redis.call('HSET', lists, ARGV[at], ARGV[at + 1])
  end
end
redis.call('HSET', lists, '', token)
redis.call('PEXPIRE', lists, lifetime)
redis.call('ZADD', owners, now, owner)
redis.call('ZREMRANGEBYSCORE', owners, 0, now - lifetime)
if #ARGV > 5 then
  -- Each entry names the one before, so that a gateway can tell when it has missed some.
  local previous = redis.call('HGET', marks, 'changed') or '0-0'
  local id = redis.call('XADD', changes, 'MINID', now - 10000, '*', 'previous', previous, 'news', news)
  redis.call('HSET', marks, 'changed', id)
end
return 1
