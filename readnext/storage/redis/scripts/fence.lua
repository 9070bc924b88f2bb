-- Begins a script that a former holder of a lease must not run: it then returns -1.
-- KEYS[1]: leases. ARGV[1], ARGV[2]: the lease's name and token, or both empty.
local lease = redis.call('HGET', KEYS[1], ARGV[1])
if lease and lease:match(':(.*)') ~= ARGV[2] then return -1 end
