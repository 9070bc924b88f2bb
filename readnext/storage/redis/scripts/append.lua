-- Stamps a batch of deliveries, appends them and updates their readers, in one round trip.
-- It follows context.lua. KEYS: stream, marks, clocks, recent, turned_away, then the readers' keys, which the
-- deliveries refer to by number, then the receipts.
-- ARGV: as MessagePack the limits, the rule for stamps, the deliveries' ids, their metadata in one flat list and
-- what to add to each receipt, then each delivery's bytes.
-- Returns each request's context. A call costs more than most commands do, so the batch shares what calls it can.
local stream, marks, clocks, recent, turned_away = unpack(KEYS, 1, 5)
local max_recent, max_history, memory, max_publishers, receipt_lifetime, rule, ids, metadata, receipts =
  unpack(cmsgpack.unpack(ARGV[1]))
local max_lead, max_delay, replay_balance, live_balance = unpack(rule)
local offsets, moved, balances, answers, bytes, position = {}, {}, {}, {}, 0, nil
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local AT_ONCE = 2000 -- arguments, since Lua's stack is small

local is_recent = {}
for first = 1, #ids, AT_ONCE do
  local found = redis.call('ZMSCORE', recent, unpack(ids, first, math.min(first + AT_ONCE - 1, #ids)))
  for at, score in ipairs(found) do
    if score then is_recent[ids[first + at - 1]] = true end
  end
end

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
  local new, is_past = told, offset == '' or offset < -max_delay
  if told and told >= -max_delay then
    if is_past then balances[publisher] = 0 end
  elseif is_past then
    local count = balances[publisher] or redis.call('HGET', marks, 'balance:' .. publisher) or 0
    count = count + (told and 1 or -1)
    if count <= live_balance then
      new, count = 0, 0
    elseif offset == '' and count < replay_balance then
      new = false
    end
    balances[publisher] = count
  end
  if new and (offset == '' or new > offset) then offsets[publisher], moved[publisher] = new, new end
end

local width = #metadata / #ids
for number, id in ipairs(ids) do
  local publisher, remembered, time, received, sets_clock, reader, viewed, is_request, is_article, anonymous =
    unpack(metadata, (number - 1) * width + 1, number * width)
  local offset = sets_clock and offset_of(publisher, remembered)
  if received > now + max_lead then  -- the gateway's clock is ahead
    received, time = now, math.min(time, now)
  end
  local told = time > 0 and time - received
  if not told then time = received + (tonumber(offset) or 0) end
  local is_new = not is_recent[id]
  if is_new then
    is_recent[id] = true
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
  local history, may_overflow = KEYS[reader], false
  if history and viewed and offset then
    may_overflow = redis.call('ZADD', history, 'GT', time, viewed) == 1
    redis.call('PEXPIRE', history, memory)
  end
  -- A login, as in catalogue/history.py. A repeat must not move what the anonymous reader has read since.
  if anonymous and is_new and redis.call('EXISTS', KEYS[anonymous]) == 1 then
    redis.call('ZUNIONSTORE', history, 2, history, KEYS[anonymous], 'AGGREGATE', 'MAX')
    redis.call('PEXPIRE', history, memory)
    redis.call('DEL', KEYS[anonymous])
    may_overflow = true
  end
  if is_request and history then
    local context, length = context_of(time, history, KEYS[reader + 1], max_history)
    answers[#answers + 1], may_overflow = context, may_overflow and length == max_history
  elseif is_request then
    answers[#answers + 1] = context_of(time)
  end
  if may_overflow then redis.call('ZREMRANGEBYRANK', history, 0, -max_history - 1) end
end

for publisher, offset in pairs(moved) do redis.call('HSET', clocks, publisher, offset) end
for publisher, count in pairs(balances) do
  if count == 0 then
    redis.call('HDEL', marks, 'balance:' .. publisher)
  else
    redis.call('HSET', marks, 'balance:' .. publisher, count)
  end
end
-- Counted and not timed, or ids from a clock that was ahead would crowd out all later ones.
-- A retry counts as recent again, so that any number of them are recognised.
local round, scored = string.format('%d', (redis.call('ZRANGE', recent, -1, -1, 'WITHSCORES')[2] or 0) + 1), {}
for number, id in ipairs(ids) do
  scored[#scored + 1], scored[#scored + 2] = round, id
  if #scored == AT_ONCE or number == #ids then
    redis.call('ZADD', recent, unpack(scored))
    scored = {}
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
