#!lua flags=no-writes
-- Returns how far a stream is archived, then the entry id of each article delivery named, or false.
-- KEYS: marks, article_entries. ARGV: the deliveries' ids.
local found = {redis.call('HGET', KEYS[1], 'archived')}
for at, id in ipairs(ARGV) do found[at + 1] = redis.call('HGET', KEYS[2], id) end
return found
