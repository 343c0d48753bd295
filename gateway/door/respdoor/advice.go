package respdoor

// unknownCommand returns the error for a command that we lack, which says what
// to use instead. It begins as Redis's does, because clients look for that.
func unknownCommand(name string) string {
	const take = "RL.TAKE key capacity refill_per_sec [cost]"
	var advice string
	switch name {
	case "CLUSTER", "READONLY", "READWRITE", "SENTINEL":
		// Clients that probe for Redis Cluster know this sentence.
		return "ERR This instance has cluster support disabled"
	case "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "SCRIPT", "FCALL", "FCALL_RO", "FUNCTION":
		advice = "Penstock runs no scripts; replace a token-bucket script with " + take
	case "INCR", "INCRBY", "INCRBYFLOAT", "INCREX", "DECR", "DECRBY", "HINCRBY":
		advice = "Penstock has no counters; replace a counter and its expiry with " + take
	case "ZADD", "ZCARD", "ZCOUNT", "ZREMRANGEBYSCORE":
		advice = "Penstock has no sorted sets; replace a sliding window with " + take
	case "EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT", "TTL", "PTTL":
		advice = "buckets expire by themselves, and the reply of RL.TAKE has the time to wait"
	case "GET", "MGET", "HGET", "HMGET", "HGETALL", "EXISTS":
		advice = "Penstock stores no values; spend with RL.TAKE, or look at a bucket with CL.THROTTLE and a quantity of 0"
	case "FLUSHALL", "FLUSHDB", "KEYS", "SCAN":
		advice = "buckets cannot be listed; reset one that RL.TAKE or CL.THROTTLE made with DEL key"
	default:
		advice = "Penstock is a rate limiter; use RL.TAKE, RL.CHECK, CL.THROTTLE or DEL"
	}
	return "ERR unknown command " + quoted(name) + ": " + advice
}
