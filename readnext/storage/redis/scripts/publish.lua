-- Applies one owner's changes to its lists, and tells the gateways.
-- It follows fence.lua. KEYS: then lists, owners, changes, marks. ARGV: then the token expected, the new token
-- (empty to end the lists), the owner, the lists' lifetime, and pairs of name and value (empty to delete).
-- Returns 0 if the lists are not as the owner left them, having been lost or written by a former owner.
local lists, owners, changes, marks = unpack(KEYS, 2)
local expected, token, owner, lifetime = unpack(ARGV, 3, 6)
if (redis.call('HGET', lists, '') or '') ~= expected then return 0 end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local fields = {'', token}
-- For gateways, as MessagePack: the owner's array with a third element, a map of strings to bytes.
local change = {'\147', owner:sub(2), struct.pack('>BI4', 0xdf, (#ARGV - 6) / 2)}
for at = 7, #ARGV, 2 do
  table.insert(change, cmsgpack.pack(ARGV[at]) .. struct.pack('>BI4', 0xc6, #ARGV[at + 1]))
  table.insert(change, ARGV[at + 1])
  if ARGV[at + 1] == '' then
    redis.call('HDEL', lists, ARGV[at])
  else
    table.insert(fields, ARGV[at])
    table.insert(fields, ARGV[at + 1])
  end
end
if token == '' then
  redis.call('DEL', lists)
  redis.call('ZREM', owners, owner)
else
  redis.call('HSET', lists, unpack(fields))
  redis.call('PEXPIRE', lists, lifetime)
  redis.call('ZADD', owners, now, owner)
end
redis.call('ZREMRANGEBYSCORE', owners, 0, now - lifetime)
if #ARGV > 6 then
  -- Each entry names the one before, so that a gateway can tell when it has missed some.
  local previous = redis.call('HGET', marks, 'changed') or '0-0'
  local bound, limit = 'MINID', now - 10000
  -- Once the clock has been put back, ids no longer tell an entry's age.
  if tonumber(previous:match('%d+')) > now then bound, limit = 'MAXLEN', 1000 end
  -- Gateways load everything again after a restart or a failover, so neither the log nor a replica needs it.
  redis.set_repl(redis.REPL_NONE)
  local id = redis.call('XADD', changes, bound, limit, '*', 'previous', previous, 'news', table.concat(change))
  redis.set_repl(redis.REPL_ALL)
  redis.call('HSET', marks, 'changed', id)
end
return 1
