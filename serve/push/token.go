package push

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
	"time"

	"livecube/rollup"
	"livecube/schemas"
	"livecube/schemas/api"
	"livecube/schemas/value"
)

// Tokens that stand for something other than their own text. No escaped value
// begins with a tilde.
const (
	allToken   = "~all"
	nullToken  = "~null"
	emptyToken = "~empty"
)

// maxToken keeps subjects far below the 4 KB at which NATS drops a connection.
const maxToken = 200

// Token is the one that a feed's subject has.
func Token(cube *schemas.Cube, id rollup.FeedID) string {
	if !slices.Contains(cube.Push.Cuboids[id.Cuboid].Dimensions, cube.Tenant) {
		return allToken
	}
	return tokenOf(id.Tenant, cube.Stream.Calendar.Zone)
}

// tokenOf writes a tenant as one token of a subject.
func tokenOf(tenant value.Value, zone *time.Location) string {
	if tenant.IsNull() {
		return nullToken
	}
	text := tenant.Text(zone)
	if text == "" {
		return emptyToken
	}
	token := escape(text)
	if len(token) > maxToken {
		sum := sha256.Sum256([]byte(token))
		return "~" + hex.EncodeToString(sum[:])
	}
	return token
}

func isPlain(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

func escape(text string) string {
	const digits = "0123456789ABCDEF"
	token := make([]byte, 0, len(text))
	for _, b := range []byte(text) {
		if isPlain(rune(b)) {
			token = append(token, b)
		} else {
			token = append(token, '%', digits[b>>4], digits[b&15])
		}
	}
	return string(token)
}

func isHashed(token string) bool {
	sum, ok := strings.CutPrefix(token, "~")
	return ok && len(sum) == 2*sha256.Size && strings.Trim(sum, "0123456789abcdef") == ""
}

// parseToken is the inverse of tokenOf, for a token that is not hashed. Only
// the spelling that tokenOf gives is taken: a subscriber to any other would
// get a snapshot and then never a change.
func parseToken(cube *schemas.Cube, token string) (value.Value, error) {
	var text string
	switch token {
	case nullToken:
		return value.Value{}, nil
	case emptyToken:
	default:
		var err error
		if text, err = url.PathUnescape(token); err != nil {
			return value.Value{}, api.Errorf(api.Invalid, "tenant %.100q in the subject is not percent-encoded: %v", token, err)
		}
	}
	tenant, err := cube.ParseTenant(text)
	if err != nil {
		return value.Value{}, api.Errorf(api.Invalid, "the subject names no tenant of cube %s: %v", cube.Name, err)
	}
	if proper := tokenOf(tenant, cube.Stream.Calendar.Zone); proper != token {
		return value.Value{}, api.Errorf(api.Invalid, "in a subject, tenant %.100q is written %s", token, proper)
	}
	return tenant, nil
}
