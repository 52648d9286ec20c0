-- Reads records until the next one does not fit.
--
-- KEYS: the records.
-- ARGV: the most bytes to return in all, and the most for the first record.
-- Returns the time, then for each record that was read its bytes, which are empty if it is gone or is no string.

local replies = redis.call('TIME')
local room, limit = tonumber(ARGV[1]), tonumber(ARGV[2])

for n, record in ipairs(KEYS) do
  -- One byte more than fits shows that a record is too large, without copying the rest of it.
  local bytes = redis.pcall('GETRANGE', record, '0', limit)
  if bytes.err then
    if not bytes.err:find('^WRONGTYPE') then
      return bytes
    end
    bytes = ''
  end
  if #bytes > limit then
    break
  end
  replies[n + 2] = bytes
  room = room - #bytes
  if room <= 0 then
    break
  end
  limit = room
end

return replies
