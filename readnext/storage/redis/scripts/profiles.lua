-- Public profiles and the articles offered to them. See profiles.py.
local marks, profiles, leases, joined, numbers, articles, matches = unpack(KEYS)
local limits = cmsgpack.unpack(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function forget(name)
  redis.call('HDEL', profiles, name)
  redis.call('ZREM', leases, name)
  redis.call('ZREM', joined, name)
end

local function sweep()
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', leases, 0, now, 'LIMIT', 0, 500)) do forget(name) end
end

local function renew(name)
  redis.call('ZADD', leases, now + limits.lease, name)
  for _, key in ipairs({marks, profiles, leases, joined, numbers}) do redis.call('PEXPIRE', key, limits.lease) end
end

local function latest()
  return tonumber(redis.call('HGET', marks, 'number') or 0)
end

local function profile_of(name)
  return tonumber(redis.call('ZSCORE', leases, name) or 0) > now and redis.call('HGET', profiles, name)
end

local commands = {forget = forget, sweep = sweep}

function commands.register(name, profile)
  sweep()
  if redis.call('ZCARD', leases) >= limits.profiles
    or redis.call('ZCOUNT', joined, (now - 60000) * 1000, '+inf') >= limits.a_minute then
    return false
  end
  redis.call('HSET', profiles, name, profile)
  redis.call('ZADD', joined, clock[1] * 1000000 + clock[2], name)
  renew(name)
  return latest()
end

function commands.offer(id, article, bits)
  local number = tonumber(redis.call('ZSCORE', numbers, id))
  if not number and bits ~= '' then
    number = redis.call('HINCRBY', marks, 'number', 1)
    redis.call('ZADD', numbers, number, id)
    redis.call('ZREMRANGEBYRANK', numbers, 0, -limits.remembered - 1)
    redis.call('SETRANGE', matches, number % limits.ring * #bits, bits)
  end
  if number and number > latest() - limits.ring then
    redis.call('HSET', articles, number % limits.ring, article)
    for _, key in ipairs({marks, numbers, articles, matches}) do redis.call('PEXPIRE', key, limits.lease) end
  end
end

function commands.collect(name, bit, after)
  local profile = profile_of(name)
  if not profile then return false end
  renew(name)
  local last, found = latest(), {}
  local number = math.min(math.max(tonumber(after), last - limits.ring), last)
  while number < last and #found < limits.page do
    number = number + 1
    local place = number % limits.ring
    local article = redis.call('GETBIT', matches, place * limits.bits + bit) == 1 and redis.call('HGET', articles, place)
    if article then found[#found + 1] = {number, article} end
  end
  return {profile, found, number, last}
end

function commands.fetch(name, number)
  local profile, last = profile_of(name), latest()
  if not profile then return false end
  number = tonumber(number)
  local article = number <= last and number > last - limits.ring and redis.call('HGET', articles, number % limits.ring)
  return {profile, article and {{number, article}} or {}, number, last}
end

return commands[ARGV[2]](unpack(ARGV, 3))
