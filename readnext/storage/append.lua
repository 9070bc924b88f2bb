-- Stamps a batch of deliveries, appends them and updates their readers, in one round trip.
-- KEYS: stream, marks, clocks, recent, then the readers' keys, which the deliveries refer to by number.
-- ARGV: the limits and the deliveries' particulars as MessagePack, then each delivery's bytes.
-- Returns, for each request, its stamp, its reader's history and its reader's notes.
local stream, marks, clocks, recent = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local max_recent, max_history, memory, deliveries = unpack(cmsgpack.unpack(ARGV[1]))
local is_new = redis.call('EXISTS', stream) == 0
local offsets, answers = {}, {}

local function stamp(publisher, own_time, received)
  local offset = offsets[publisher] or tonumber(redis.call('HGET', clocks, publisher))
  if own_time > 0 and (not offset or own_time - received > offset) then
    offset = own_time - received
    redis.call('HSET', clocks, publisher, offset)
  elseif not offset then
    redis.call('HSETNX', clocks, publisher, '')  -- known, but its clock is not
  end
  offsets[publisher] = offset
  return own_time > 0 and own_time or received + (offset or 0)
end

for number, delivery in ipairs(deliveries) do
  local id, publisher, own_time, received, sets_clock, reader, viewed, asks = unpack(delivery)
  local time = sets_clock and stamp(publisher, own_time, received) or own_time
  if redis.call('ZADD', recent, 'NX', received, id) == 1 then
    local position = redis.call('XADD', stream, '*', 't', time, 'd', ARGV[number + 1])
    if is_new then
      is_new = false
      redis.call('HSET', marks, 'floor', (tonumber(position:match('%d+')) - 1) .. '-0')
    end
  end
  if reader > 0 and viewed then
    if redis.call('ZADD', KEYS[reader], 'GT', time, viewed) == 1 then
      redis.call('ZREMRANGEBYRANK', KEYS[reader], 0, -max_history - 1)
    end
    redis.call('PEXPIRE', KEYS[reader], memory)
  end
  if asks then
    local history, notes = {}, {}
    if reader > 0 then
      history = redis.call('ZRANGE', KEYS[reader], 0, -1, 'WITHSCORES')
      for at = 2, #history, 2 do history[at] = tonumber(history[at]) end
      notes = redis.call('HGETALL', KEYS[reader + 1])
    end
    answers[#answers + 1] = {time, cmsgpack.pack(history), notes}
  end
end
redis.call('ZREMRANGEBYRANK', recent, 0, -max_recent - 1)
return answers
