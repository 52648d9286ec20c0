-- KEYS, for each shard: a queue's open requests, their extra units (see swap.lua), and its undelivered requests.
-- Returns, for each shard: how many are open, their extra units, the oldest one's score or nil, and how many are
-- undelivered.

local counts = {}

local function lowest_score(set)
  return tonumber(redis.call('ZRANGEBYSCORE', set, '-inf', '+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2])
end

for key = 1, #KEYS, 3 do
  local open = redis.call('ZCARD', KEYS[key])
  local units = open > 0 and lowest_score(KEYS[key + 1]) or 0
  local oldest = open > 0 and lowest_score(KEYS[key])
  counts[#counts + 1] = { open, math.max(-units, 0), oldest, redis.call('ZCARD', KEYS[key + 2]) }
end

return counts
