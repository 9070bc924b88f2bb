-- KEYS: hashes. ARGV: a field. Returns its value in each.
local values = {}
for number, key in ipairs(KEYS) do values[number] = redis.call('HGET', key, ARGV[1]) end
return values
