-- Stamps a batch of deliveries, appends them and updates their readers, in one round trip.
-- KEYS: stream, marks, clocks, recent, turned_away, then the readers' keys, which the deliveries refer to by
-- number, then the receipts.
-- ARGV: as MessagePack the limits, the rule for stamps, the deliveries' metadata and what to add to each receipt,
-- then each delivery's bytes.
-- Returns, for each request, its stamp, its reader's history and its reader's notes.
local stream, marks, clocks, recent, turned_away = unpack(KEYS, 1, 5)
local max_recent, max_history, memory, max_publishers, receipt_lifetime, rule, deliveries, receipts =
  unpack(cmsgpack.unpack(ARGV[1]))
local max_lead, max_delay, replay_balance, live_balance = unpack(rule)
local offsets, answers, bytes, position = {}, {}, 0, nil
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
-- Counted and not timed, or ids from a clock that was ahead would crowd out all later ones.
local round = (redis.call('ZRANGE', recent, -1, -1, 'WITHSCORES')[2] or 0) + 1

-- A number; '' if the publisher has never told the time; false if there is no room for the publisher.
local function offset_of(publisher, remembered)
  local offset = offsets[publisher]
  if offset == nil then
    offset = redis.call('HGET', clocks, publisher)
    if not offset and (remembered or redis.call('HLEN', clocks) < max_publishers) then
      offset = remembered or ''
      redis.call('HSET', clocks, publisher, offset)
    elseif not offset and publisher ~= '' then
      redis.call('ZADD', turned_away, now, publisher)
      redis.call('ZREMRANGEBYRANK', turned_away, 0, -101)
    end
    offset = tonumber(offset) or offset
    offsets[publisher] = offset
  end
  return offset
end

-- By the rule in feed/stamps.py. `told` is a timestamp's distance from its receipt, or false for an untimed view.
local function steer_clock(publisher, offset, told)
  local balance = 'balance:' .. publisher
  local new = told
  if told and told >= -max_delay then
    if offset == '' or offset < -max_delay then redis.call('HDEL', marks, balance) end
  elseif offset == '' or offset < -max_delay then
    local count = redis.call('HINCRBY', marks, balance, told and 1 or -1)
    if count <= live_balance then
      new = 0
      redis.call('HDEL', marks, balance)
    elseif offset == '' and count < replay_balance then
      new = false
    end
  end
  if new and (offset == '' or new > offset) then
    offsets[publisher] = new
    redis.call('HSET', clocks, publisher, new)
  end
end

for number, delivery in ipairs(deliveries) do
  local id, publisher, remembered, time, received, sets_clock, reader, viewed, is_request, is_article, anonymous =
    unpack(delivery)
  local offset = sets_clock and offset_of(publisher, remembered)
  if received > now + max_lead then  -- the gateway's clock is ahead
    received, time = now, math.min(time, now)
  end
  local told = time > 0 and time - received
  if not told then time = received + (tonumber(offset) or 0) end
  -- A retry counts as recent again, so that any number of them are recognised.
  local is_new = redis.call('ZADD', recent, round, id) == 1
  if is_new then
    local data = ARGV[number + 1]
    bytes = bytes + #data
    position = redis.call('XADD', stream, 'NOMKSTREAM', '*', 't', time, 'd', data)
    if not position then
      position = redis.call('XADD', stream, '*', 't', time, 'd', data)
      redis.call('HSET', marks, 'floor', (tonumber(position:match('%d+')) - 1) .. '-0')
    end
    if is_article then redis.call('HSET', marks, 'article', position) end
    if offset and (told or viewed) then steer_clock(publisher, offset, told) end
  end
  if reader > 0 and viewed and offset then
    if redis.call('ZADD', KEYS[reader], 'GT', time, viewed) == 1 then
      redis.call('ZREMRANGEBYRANK', KEYS[reader], 0, -max_history - 1)
    end
    redis.call('PEXPIRE', KEYS[reader], memory)
  end
  -- A login, as in catalogue/history.py. A repeat must not move what the anonymous reader has read since.
  if anonymous and is_new and redis.call('EXISTS', KEYS[anonymous]) == 1 then
    redis.call('ZUNIONSTORE', KEYS[reader], 2, KEYS[reader], KEYS[anonymous], 'AGGREGATE', 'MAX')
    redis.call('ZREMRANGEBYRANK', KEYS[reader], 0, -max_history - 1)
    redis.call('PEXPIRE', KEYS[reader], memory)
    redis.call('DEL', KEYS[anonymous])
  end
  if is_request then
    local history, notes = {}, {}
    if reader > 0 then
      history = redis.call('ZRANGE', KEYS[reader], 0, -1, 'WITHSCORES')
      for at = 2, #history, 2 do history[at] = tonumber(history[at]) end
      notes = redis.call('HGETALL', KEYS[reader + 1])
    end
    answers[#answers + 1] = {time, cmsgpack.pack(history), notes}
  end
end
-- A stream that is ahead of the clock counts on within one millisecond, and a position has 20 bits for that.
if position and tonumber(position:match('%d+$')) > 2 ^ 19 then
  redis.call('XSETID', stream, string.format('%.0f-0', position:match('%d+') + 1))
end
for number, added in ipairs(receipts) do
  local receipt = KEYS[#KEYS - #receipts + number]
  position = position or (redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1] or {'0-0'})[1]
  added = added .. ' ' .. position
  if redis.call('APPEND', receipt, added) == #added then redis.call('PEXPIRE', receipt, receipt_lifetime) end
end
redis.call('HINCRBY', marks, 'backlog', bytes)
redis.call('ZREMRANGEBYRANK', recent, 0, -max_recent - 1)
return answers
