-- KEYS: stream, marks. Returns the stream's time, then the two parts of its last entry's id.
-- Ids never go back. So while the stream is ahead of Redis's clock, this keeps its time running, a little
-- slowly, until the clock has caught up. Its writes may fail, since a full Redis must still be archived.
local stream, marks = KEYS[1], KEYS[2]
local PACE, LONGEST_PAUSE = 0.9, 3600000
local clock, last = redis.call('TIME'), redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local floor, reached, looked = unpack(redis.call('HMGET', marks, 'floor', 'time', 'looked'))
local appended, sequence = (last and last[1] or floor or '0-0'):match('(%d+)-(%d+)')
local time = math.max(appended, reached or 0)
if now < time then
  time = time + PACE * math.max(0, math.min(now - (looked or now), LONGEST_PAUSE))
  redis.pcall('HSET', marks, 'time', string.format('%.1f', time), 'looked', now)
  if math.floor(time) > math.floor(math.max(appended, reached or 0)) then
    redis.pcall('XSETID', stream, string.format('%.0f-0', math.floor(time)))
  end
elseif reached then
  redis.pcall('HDEL', marks, 'time', 'looked')
end
return {math.max(now, time), appended, sequence}
