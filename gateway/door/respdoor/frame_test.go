package respdoor

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func frame(words ...string) string {
	out := fmt.Sprintf("*%d\r\n", len(words))
	for _, w := range words {
		out += fmt.Sprintf("$%d\r\n%s\r\n", len(w), w)
	}
	return out
}

func TestParseFrame(t *testing.T) {
	for in, want := range map[string]string{
		frame("RL.TAKE", "a\r\nb", ""): `["RL.TAKE" "a\r\nb" ""]`,
		"*0\r\n":                       `[]`,
		"\r\n":                         `[]`,
		"PING\n":                       `["PING"]`,
		"echo  \"a b\" 'c'\r\n":        `["echo" "a b" "c"]`,
	} {
		args, n, err := parseFrame([]byte(in+"*1"), nil)
		if got := fmt.Sprintf("%q", args); err != nil || n != len(in) || got != want {
			t.Errorf("%q: got %s in %d bytes, %v; want %s", in, got, n, err, want)
		}
	}
}

func TestParseFrameRefusesAtOnce(t *testing.T) {
	for in, want := range map[string]error{
		"*1025\r\n":                            errTooManyArgs,
		strings.Repeat("a ", maxArgs) + "\r\n": errTooManyArgs,
		"*1\r\n$65536\r\n":                     errFrameTooLong,
		"*1\r\n$99999999999999999999":          errFrameTooLong,
		strings.Repeat("a", maxFrame):          errFrameTooLong,
		"*-1\r\n":                              errBadLength,
		"*1\r\n$-1\r\n":                        errBadLength,
		"*\r\n":                                errBadLength,
		"*1\n":                                 errBadLength,
		"*1\r\n:1\r\n":                         errNotBulk,
		"*1\r\n$1\r\nab\r\n":                   errUnterminated,
		"echo \"a\r\n":                         errBadInline,
	} {
		if _, _, err := parseFrame([]byte(in), nil); !errors.Is(err, want) {
			t.Errorf("%.30q: got %v, want %v", in, err, want)
		}
	}
}

// However the bytes are cut into reads, the same command comes out.
func FuzzParseFrame(f *testing.F) {
	for _, seed := range []string{
		frame("RL.TAKE", "k", "10", "0.5"), "PING\r\n", "*1\r\n$-1\r\n", "*2\r\n$0\r\n\r\n$9223372036854775807\r\n",
		"$5 a\r\n", "a \"b\\n\" 'c\r\n",
	} {
		f.Add([]byte(seed), uint(3))
	}
	f.Fuzz(func(t *testing.T, in []byte, cut uint) {
		args, n, err := parseFrame(in, nil)
		if err != nil || n == 0 {
			return
		}
		if n > min(len(in), maxFrame) || len(args) > maxArgs {
			t.Fatalf("%d words in %d bytes of %d", len(args), n, len(in))
		}
		if _, m, err := parseFrame(in[:cut%uint(n)], nil); m != 0 || err != nil {
			t.Fatalf("a part of the command gave %d, %v", m, err)
		}
		again, m, err := parseFrame(in[:n], nil)
		if m != n || err != nil || !slices.EqualFunc(args, again, bytes.Equal) {
			t.Fatalf("got %q, then %q in %d bytes, %v", args, again, m, err)
		}
	})
}
