#!lua flags=allow-oom
-- Takes, seizes, renews or releases some of one partition's leases.
-- KEYS: leases. ARGV: the action, a lease's lifetime, then pairs of name and token.
-- Returns 1 or 0 for each. An ended lease stays on record for a day, so that a holder before it finds out.
local leases, action, lifetime = KEYS[1], ARGV[1], tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if action == 'take' then
  local all = redis.call('HGETALL', leases)
  for at = 1, #all, 2 do
    if tonumber(all[at + 1]:match('%d+')) < now - 86400000 then redis.call('HDEL', leases, all[at]) end
  end
end

local answers = {}
for at = 3, #ARGV, 2 do
  local name, token = ARGV[at], ARGV[at + 1]
  local expiry, holder = (redis.call('HGET', leases, name) or ''):match('(%d+):(.*)')
  -- One that would last too long was given before the clock was put back.
  local has_ended = holder and (tonumber(expiry) <= now or tonumber(expiry) > now + 2 * lifetime)
  local granted = not holder or holder == token or action == 'seize' or action == 'take' and has_ended
  if granted then
    redis.call('HSET', leases, name, action == 'release' and (now - 1) .. ':' or (now + lifetime) .. ':' .. token)
  end
  answers[#answers + 1] = granted and 1 or 0
end
return answers
