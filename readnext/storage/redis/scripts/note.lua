-- Sets one owner's notes about readers. It follows fence.lua.
-- KEYS: then each reader's notes. ARGV: then the owner, the notes' lifetime, and each note (empty to delete).
for at = 2, #KEYS do
  if ARGV[at + 3] == '' then
    redis.call('HDEL', KEYS[at], ARGV[3])
  else
    redis.call('HSET', KEYS[at], ARGV[3], ARGV[at + 3])
    redis.call('PEXPIRE', KEYS[at], ARGV[4])
  end
end
