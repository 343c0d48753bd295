package identity

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func proxies() Proxies {
	return Proxies{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8"), netip.MustParsePrefix("::ffff:172.16.0.0/108")}
}

func request(peer string, forwardedFor ...string) *http.Request {
	return &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": forwardedFor}}
}

func TestClientIP(t *testing.T) {
	for _, tc := range []struct {
		r    *http.Request
		want string
	}{
		{request("192.0.2.1:5", "198.51.100.1"), "192.0.2.1"},
		{request("192.0.2.1"), "192.0.2.1"},
		{request("[fe80::1%eth0]:5"), "fe80::1"},
		{request("@", "198.51.100.1"), ""},
		{request("10.0.0.1:5"), "10.0.0.1"},
		{request("[::ffff:10.0.0.1]:5", "198.51.100.1"), "198.51.100.1"},
		{request("172.16.0.1:5", "198.51.100.1"), "198.51.100.1"},
		{request("[fd00::1]:5", "203.0.113.1", "[2001:db8::1]:99 ,, 10.0.0.2", ""), "2001:db8::1"},
		{request("10.0.0.1:5", "2001:db8::1"), "2001:db8::1"},
		{request("10.0.0.1:5", "10.0.0.3, 10.0.0.2"), "10.0.0.3"},
		{request("10.0.0.1:5", "198.51.100.1, unknown, 10.0.0.2"), "10.0.0.2"},
		{request("10.0.0.1:5", "198.51.100.1"+strings.Repeat(",10.0.0.2", 1000)), "10.0.0.2"},
	} {
		if got := proxies().ClientIP(tc.r); got != tc.want {
			t.Errorf("%s with %.80q: got %q, want %q", tc.r.RemoteAddr, tc.r.Header["X-Forwarded-For"], got, tc.want)
		}
	}
}

func FuzzClientIP(f *testing.F) {
	for _, seed := range []string{"", "192.0.2.7", "[::1]:80, 10.0.0.1", ",,[", "::ffff:1.2.3.4%x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		if got := proxies().ClientIP(request("10.0.0.1:5", sent+", 198.51.100.1")); got != "198.51.100.1" {
			t.Errorf("a client chose its address: %q", got)
		}
		if _, err := netip.ParseAddr(proxies().ClientIP(request("10.0.0.1:5", sent))); err != nil {
			t.Error(err)
		}
	})
}
