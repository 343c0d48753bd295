package doors

import (
	"bytes"
	"errors"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/penstock-rl/penstock/bench/rig"
)

func takeCommand(key string) []string { return []string{"RL.TAKE", key, strconv.Itoa(limit), rate} }

func goRedis(t *testing.T, server *rig.Server, protocol int) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: server.RESP, Password: token, Protocol: protocol, MaxRetries: -1, ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// redisDoors are the clients of the Redis protocol, each with its default greeting.
func redisDoors(t *testing.T, server *rig.Server) []door {
	host, port, _ := net.SplitHostPort(server.RESP)
	resp2, resp3 := goRedis(t, server, 2), goRedis(t, server, 3)
	return []door{
		{name: "go-redis RESP2", send: func(t *testing.T, key string, n int) int {
			return pipelined(t, resp2.Pipeline(), n, "RL.CHECK", key, "api")
		}},
		{name: "go-redis RESP3", send: func(t *testing.T, key string, n int) int {
			return n - pipelined(t, resp3.TxPipeline(), n, "CL.THROTTLE", key, limit-1, 1, 86400)
		}},
		{name: "rueidis", send: func(t *testing.T, key string, n int) int { return viaRueidis(t, server, key, n) }},
		{name: "redis-cli", send: func(t *testing.T, key string, n int) int {
			flags := []string{"-h", host, "-p", port, "-a", token, "--no-auth-warning", "-3", "--csv", "-r", strconv.Itoa(n)}
			return strings.Count("\n"+run(t, "redis-cli", append(flags, takeCommand(key)...)), "\n1,")
		}},
		{name: "redis-benchmark", send: func(t *testing.T, key string, n int) int {
			// It shows no replies, so what passed is read off the bucket.
			remaining := func() int {
				reply, err := resp3.Do(t.Context(), "CL.THROTTLE", key, limit-1, 1, 86400, 0).Int64Slice()
				if err != nil {
					t.Fatal(err)
				}
				return int(reply[2])
			}
			before := remaining()
			flags := []string{"-h", host, "-p", port, "-a", token, "-q", "-c", "1", "-P", "6", "-n", strconv.Itoa(n)}
			run(t, "redis-benchmark", append(flags, takeCommand(key)...))
			return before - remaining()
		}},
		{name: "ioredis", send: func(t *testing.T, key string, n int) int {
			needIORedis(t)
			args := []string{"testdata/ioredis.js", "redis://:" + token + "@" + server.RESP, strconv.Itoa(n)}
			return number(t, run(t, "node", append(args, takeCommand(key)...)))
		}},
	}
}

// pipelined sends a command n times, and sums the first numbers of the replies.
func pipelined(t *testing.T, pipe redis.Pipeliner, n int, command ...any) (sum int) {
	t.Helper()
	replies := make([]*redis.Cmd, n)
	for i := range replies {
		replies[i] = pipe.Do(t.Context(), command...)
	}
	_, _ = pipe.Exec(t.Context()) // each reply has its own error
	for _, reply := range replies {
		numbers, err := reply.Int64Slice()
		if err != nil {
			t.Fatal(err)
		}
		sum += int(numbers[0])
	}
	return sum
}

// viaRueidis sends from n goroutines, which rueidis gathers into pipelines.
func viaRueidis(t *testing.T, server *rig.Server, key string, n int) (passed int) {
	c, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.RESP}, Password: token})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	results := make(chan rueidis.RedisResult, n)
	for range n {
		go func() { results <- c.Do(t.Context(), c.B().Arbitrary(takeCommand(key)...).Build()) }()
	}
	for range n {
		reply, err := (<-results).AsIntSlice()
		if err != nil {
			t.Fatal(err)
		}
		passed += int(reply[0])
	}
	return passed
}

func run(t *testing.T, program string, args []string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Need(t, program), args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func needIORedis(t *testing.T) {
	t.Helper()
	if exec.CommandContext(t.Context(), rig.Need(t, "node"), "-e", `require.resolve("ioredis")`).Run() != nil {
		rig.Lacking(t, errors.New("node cannot find ioredis: run npm install --prefix DIR ioredis, and set NODE_PATH=DIR/node_modules"))
	}
}

func redisInAnOutage(t *testing.T, sidecar *rig.Server) {
	c := goRedis(t, sidecar, 3)
	if passed := pipelined(t, c.Pipeline(), 2*limit, "RL.TAKE", "outage", limit, rate); passed < 1 || passed > limit {
		t.Errorf("an ad-hoc limit of %d passed %d, want a share of it", limit, passed)
	}
	if passed := pipelined(t, c.Pipeline(), 1, "RL.CHECK", "outage", "pay"); passed != 0 {
		t.Error("a rule that fails closed passed")
	}
}
