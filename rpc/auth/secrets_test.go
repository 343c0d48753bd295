package auth

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// everyMix is each way of setting some of the three secrets.
func everyMix() []Secrets {
	var all []Secrets
	for _, cluster := range [][]string{nil, {"cluster"}} {
		for _, admin := range [][]string{nil, {"admin"}} {
			for _, check := range [][]string{nil, {"check"}} {
				all = append(all, Secrets{cluster, admin, check})
			}
		}
	}
	return all
}

func TestRolesWithAnyMixOfSecrets(t *testing.T) {
	for _, s := range everyMix() {
		hasCluster, hasAdmin, hasCheck := s.Cluster != nil, s.Admin != nil, s.Check != nil
		strangers := [3]bool{!hasCheck, !hasAdmin, !hasCluster && !hasAdmin && !hasCheck}
		want := map[string][3]bool{"": strangers, "wrong": strangers, "cluster": strangers, "chec": strangers}
		if hasCheck {
			want["check"] = [3]bool{true, !hasAdmin, !hasCluster && !hasAdmin}
		}
		if hasAdmin {
			want["admin"] = [3]bool{true, true, !hasCluster}
		}
		want[s.PeerToken()] = [3]bool{true, true, true}
		for token, roles := range want {
			if got := [3]bool{s.Allows(token, Check), s.Allows(token, Admin), s.Allows(token, Peer)}; got != roles {
				t.Errorf("with %v, token %q has check, admin, peer = %v, want %v", s, token, got, roles)
			}
		}
	}
}

func TestNeighboursInARotationUnderstandEachOther(t *testing.T) {
	steps := [][]string{{"old"}, {"old", "new"}, {"new", "old"}, {"new"}}
	for i, a := range steps {
		for j, b := range steps {
			from, to := Secrets{Cluster: a}, Secrets{Cluster: b}
			decrypts := false
			for _, key := range to.GossipKeys() {
				decrypts = decrypts || bytes.Equal(key, from.GossipKeys()[0])
			}
			accepts := to.Allows(from.PeerToken(), Peer)
			if i-j <= 1 && j-i <= 1 && (!accepts || !decrypts) {
				t.Errorf("%v to %v: token accepted %v, gossip decrypted %v", a, b, accepts, decrypts)
			}
			if i == 0 && j == 3 && (accepts || decrypts) {
				t.Error("the old secret works after the rotation")
			}
		}
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	s := Secrets{[]string{"hunter2"}, []string{"hunter2"}, []string{"hunter2"}}
	if text := fmt.Sprintf("%v %+v %s", s, s, s.PeerToken()); strings.Contains(text, "hunter2") {
		t.Errorf("printed as %s", text)
	}
	if strings.Contains(s.PeerToken(), fmt.Sprintf("%x", s.GossipKeys()[0])) {
		t.Error("the peer token gives away the gossip key")
	}
}

func TestMethodsNeedTheirRole(t *testing.T) {
	s := Secrets{[]string{"cluster"}, []string{"admin"}, []string{"check"}}
	for _, tc := range []struct {
		token, method string
		want          codes.Code
	}{
		{"", "/grpc.health.v1.Health/Check", codes.OK},
		{"", "/penstock.v1.Limiter/Check", codes.Unauthenticated},
		{"", "/some.new.Service/Method", codes.Unauthenticated},
		{"check", "/penstock.v1.Limiter/Check", codes.OK},
		{"admin", "/penstock.peer.v1.Sight/GetStatus", codes.PermissionDenied},
		{"check", "penstock.peer.v1.Sight/GetStatus", codes.PermissionDenied},
		{s.PeerToken(), "/penstock.peer.v1.Sight/GetStatus", codes.OK},
	} {
		if got := status.Code(s.authorize(tc.token, tc.method)); got != tc.want {
			t.Errorf("%s with %q: %v, want %v", tc.method, tc.token, got, tc.want)
		}
	}
}

func TestBearer(t *testing.T) {
	for header, want := range map[string]string{"Bearer abc": "abc", "bearer  abc ": "abc", "Basic abc": "", "abc": "", "Bearer": "", "": ""} {
		if got := Bearer(header); got != want {
			t.Errorf("Bearer(%q) = %q, want %q", header, got, want)
		}
	}
}
