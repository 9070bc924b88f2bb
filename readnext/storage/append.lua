-- Stamps a batch of deliveries, appends them and updates their readers, in one round trip.
-- KEYS: stream, marks, clocks, recent, then the readers' keys, which the deliveries refer to by number.
-- ARGV: the limits, the time and the deliveries' particulars as MessagePack, then each delivery's bytes.
-- Returns, for each request, its stamp, its reader's history and its reader's notes.
local stream, marks, clocks, recent = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local max_recent, max_history, memory, max_publishers, now, deliveries = unpack(cmsgpack.unpack(ARGV[1]))
local offsets, answers, bytes = {}, {}, 0

-- A number; '' if the publisher has never told the time; false if there is no room for the publisher.
local function offset_of(publisher, remembered)
  local offset = offsets[publisher]
  if offset == nil then
    offset = redis.call('HGET', clocks, publisher)
    if not offset and (remembered or redis.call('HLEN', clocks) < max_publishers) then
      offset = remembered or ''
      redis.call('HSET', clocks, publisher, offset)
    end
    offset = tonumber(offset) or offset
    offsets[publisher] = offset
  end
  return offset
end

for number, delivery in ipairs(deliveries) do
  local id, publisher, remembered, time, received, sets_clock, reader, viewed, asks = unpack(delivery)
  local offset = sets_clock and offset_of(publisher, remembered)
  if time <= 0 then
    time = received + (tonumber(offset) or 0)
  elseif offset == '' or offset and time - received > offset then
    offsets[publisher] = time - received
    redis.call('HSET', clocks, publisher, time - received)
  end
  -- A retry counts as recent again, so that any number of them are recognised.
  if redis.call('ZADD', recent, now, id) == 1 then
    local data = ARGV[number + 1]
    bytes = bytes + #data
    if not redis.call('XADD', stream, 'NOMKSTREAM', '*', 't', time, 'd', data) then
      local position = redis.call('XADD', stream, '*', 't', time, 'd', data)
      redis.call('HSET', marks, 'floor', (tonumber(position:match('%d+')) - 1) .. '-0')
    end
  end
  if reader > 0 and viewed and offset then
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
redis.call('HINCRBY', marks, 'backlog', bytes)
redis.call('ZREMRANGEBYRANK', recent, 0, -max_recent - 1)
return answers
