-- Claims each operation whose key is free: SET NX of its in_progress record, with its TTL.
--
-- KEYS, for each: the record, and its shard's index of leases. Then each companion, which is written with its record
-- or not at all. Last, if any claim has one, the witness.
-- ARGV, for each: the record's bytes, its TTL in ms, and when its lease ends. Then each companion's bytes and TTL.
-- Then two strings with a character for each claim: c if it has a companion, and w if it has the witness.
-- Last, the witness's version, and the most bytes to return for one.
-- Returns the time, then for each: 1 if claimed, 3 if claimed and its witness is there, the bytes that were there, 2 if
-- they are too many, 4 if only the companion is there, or {error}.

local replies = redis.call('TIME')
local companions, witnessed, version = ARGV[#ARGV - 3], ARGV[#ARGV - 2], ARGV[#ARGV - 1]
local max_size = tonumber(ARGV[#ARGV])
local has_witness = version ~= '' and redis.pcall('GETRANGE', KEYS[#KEYS], '1', '8') == version

local function found_or(reply, record)
  local found = redis.pcall('GET', record)
  if not found or found.err then
    return reply
  end
  return #found > max_size and 2 or found
end

local function claim(n, companion, its_argument)
  local record = KEYS[2 * n - 1]
  if companion and redis.call('EXISTS', companion) == 1 then
    return found_or(4, record)
  end
  local found = redis.pcall('SET', record, ARGV[3 * n - 2], 'NX', 'GET', 'PX', ARGV[3 * n - 1])
  if not found then
    redis.call('ZADD', KEYS[2 * n], ARGV[3 * n], record)
    if companion then
      redis.call('SET', companion, ARGV[its_argument], 'PX', ARGV[its_argument + 1])
    end
    return has_witness and witnessed:sub(n, n) == 'w' and 3 or 1
  elseif found.err then
    -- A Redis that is full or short of replicas refuses SET even for a key that exists. Replays must go on.
    return found_or({ found.err }, record)
  end
  return #found > max_size and 2 or found
end

local key, argument = 2 * #companions + 1, 3 * #companions + 1
for n = 1, #companions do
  local companion = companions:sub(n, n) == 'c' and KEYS[key]
  replies[n + 2] = claim(n, companion, argument)
  if companion then
    key, argument = key + 1, argument + 2
  end
end

return replies
