#!lua flags=allow-oom
-- Moves every entry of a stream to a later id, if none of it is archived and it begins before a time.
-- KEYS: stream, marks. ARGV: that time, at which it then begins.
local stream, marks = unpack(KEYS)
local floor, archived = unpack(redis.call('HMGET', marks, 'floor', 'archived'))
local shift = floor and not archived and ARGV[1] - floor:match('%d+') or 0
if shift <= 0 then return end

local function shifted(id)
  local time, sequence = id:match('(%d+)-(%d+)')
  return string.format('%.0f-%s', time + shift, sequence)
end

local entries = redis.call('XRANGE', stream, '-', '+')
redis.call('DEL', stream)
for _, entry in ipairs(entries) do redis.call('XADD', stream, shifted(entry[1]), unpack(entry[2])) end
redis.call('HSET', marks, 'floor', shifted(floor), 'shifted', shifted(#entries > 0 and entries[#entries][1] or floor))
