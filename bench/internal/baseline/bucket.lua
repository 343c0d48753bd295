-- KEYS[1] is the bucket; ARGV is capacity, refill_per_sec and an optional cost.
-- The reply is allowed (1 or 0), whole tokens remaining, and the wait in ms.
local capacity = tonumber(ARGV[1])
local per_sec = tonumber(ARGV[2])
local cost = tonumber(ARGV[3]) or 1

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]

local tokens = capacity
local saved = redis.call('HMGET', KEYS[1], 'tokens', 'ts')
if saved[1] then
  local idle_us = math.max(0, now_us - saved[2])
  tokens = math.min(capacity, saved[1] + idle_us * per_sec / 1000000)
end

-- A refusal changes nothing, so it is spared the writes.
if tokens < cost then
  return {0, math.floor(tokens), math.ceil((cost - tokens) * 1000 / per_sec)}
end

tokens = tokens - cost
redis.call('HSET', KEYS[1], 'tokens', tokens, 'ts', now_us)
redis.call('PEXPIRE', KEYS[1], math.ceil((capacity - tokens) * 1000 / per_sec))
return {1, math.floor(tokens), 0}
