-- Replaces each record if it is still the version that its writer saw, or is gone.
--
-- KEYS, for each: the record, then one for each step. Last, if any write has one, the witness.
-- ARGV, for each: the expected version, the bytes, the TTL in ms, the steps, then the steps' own arguments.
-- Then a string with a character for each write, which is w if it has the witness.
-- Last, the witness's version, and the most bytes to return for one record.
-- A step is one character:
--   -  take the record out of an index
--   +  put it into an index            (its score)
--   e  store an attachment             (its bytes, its TTL)
--   q  put that into an index          (its score)
--   d  delete an attachment
--   u  set the record's extra units    (their number)
-- Returns the time, then for each: 1 if written, 3 if written and its witness is there, the bytes that were there, 2 if
-- they are too many, or {error}.

local UNLIST, LIST, ATTACH, DELETE, UNITS = string.byte('-+edu', 1, 5)
local ARGUMENTS = { [UNLIST] = 0, [ATTACH] = 2, [DELETE] = 0 }
local witnessed, version, max_size = ARGV[#ARGV - 2], ARGV[#ARGV - 1], tonumber(ARGV[#ARGV])
local has_witness = version ~= '' and redis.pcall('GETRANGE', KEYS[#KEYS], '1', '8') == version

-- The set has each large request's extra units as its score, and the member `total` has minus their sum.
local function set_units(set, record, units)
  local before = tonumber(redis.call('ZADD', set, 'XX', 'INCR', '0', record)) or 0
  if units == before then
    return
  end
  redis.call('ZADD', set, units, record)
  redis.call('ZADD', set, 'INCR', before - units, 'total')
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', set, '0', '0')) do
    redis.call('ZREM', set, member)
  end
end

local function swap(key, argument, steps)
  local record, expected = KEYS[key], ARGV[argument]
  if expected == '' or redis.call('GETRANGE', record, '1', '8') ~= expected then
    local found = redis.call('GET', record)
    if found then
      return #found > max_size and 2 or found
    end
  end

  -- Scripts do not roll back, but a full Redis refuses only a script's first write. So the steps come first: an
  -- outcome begins by leaving an index, which is always allowed, and is then stored however full Redis is. So is
  -- a change to what a queue already holds, or a queue that has filled Redis could not drain.
  local own = argument + 4
  for n = 1, #steps do
    local step = string.byte(steps, n)
    if step == UNLIST then
      redis.call('ZREM', KEYS[key + n], record)
    elseif step == DELETE then
      -- Unlike DEL, this needs nothing more in the user's ACL.
      redis.call('PEXPIREAT', KEYS[key + n], '1')
    elseif step == UNITS then
      set_units(KEYS[key + n], record, tonumber(ARGV[own]))
    elseif step == ATTACH then
      redis.call('SET', KEYS[key + n], ARGV[own], 'PX', ARGV[own + 1])
    else
      redis.call('ZADD', KEYS[key + n], ARGV[own], step == LIST and record or KEYS[key + n - 1])
    end
    own = own + (ARGUMENTS[step] or 1)
  end
  redis.call('SET', record, ARGV[argument + 1], 'PX', ARGV[argument + 2])
  return 1
end

local replies = redis.call('TIME')
local key, argument = 1, 1

for write = 1, #witnessed do
  local steps = ARGV[argument + 3]
  local ok, reply = pcall(swap, key, argument, steps)
  if has_witness and reply == 1 and witnessed:sub(write, write) == 'w' then
    reply = 3
  end
  replies[write + 2] = ok and reply or { type(reply) == 'table' and reply.err or reply }

  key, argument = key + 1 + #steps, argument + 4
  for n = 1, #steps do
    argument = argument + (ARGUMENTS[string.byte(steps, n)] or 1)
  end
end

return replies
