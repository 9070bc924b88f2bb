-- Begins every script. Redis 7.2.0 to 7.2.4 would pass a round number to a command as 1.7989e+12.
local redis = redis
if redis.REDIS_VERSION_NUM >= 0x070200 and redis.REDIS_VERSION_NUM <= 0x070204 then
  local function in_digits(call)
    return function(...)
      local words = {...}
      for at, word in ipairs(words) do
        if type(word) == 'number' and word % 1e7 == 0 then words[at] = string.format('%.0f', word) end
      end
      return call(unpack(words))
    end
  end
  redis = setmetatable({call = in_digits(redis.call), pcall = in_digits(redis.pcall)}, {__index = redis})
end
